"""Other inputs and complete models: layout, range, free size, encoded images and built-in suppression."""

import io
import json

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import yoloconv
from tests.support import (
    CONV,
    DEMO,
    NET,
    ODD_PROBES,
    PROBES,
    SAMPLES,
    SUFFIXES,
    assert_matches_darknet,
    expects_warnings,
    head,
    make_model,
    outputs_of,
    printed_lines,
    probe,
)
from yoloconv.darknet.layers import Shape
from yoloconv.engines.runner import EngineOptions
from yoloconv.engines.table import open_runner
from yoloconv.formats.tensorflow import image_decoder
from yoloconv.formats.tensorflow.library import tf
from yoloconv.images.image_files import load_image, read_image
from yoloconv.images.resize import fit
from yoloconv.importing.identify import open_export
from yoloconv.reference.synthetic import builtin_image

SCENES = sorted(SAMPLES.glob("*.jpg"))
TWO_HEADS = probe("yolo_two_heads")
FIXED_LAYERS = {"crop": "crop", "connected": "connected", "detection": "connected", "local_avgpool": "local_avgpool"}


def run(path, batch, names):
    """Straight through the engine, with no encoding of ours."""
    return open_runner(open_export(path), EngineOptions(2, verifying=True)).run(batch, names)


def serve(path, batch):
    model = tf.saved_model.load(str(path))
    return {
        name: tensor.numpy() for name, tensor in model.signatures["serving_default"](inputs=tf.constant(batch)).items()
    }


def saved(pixels, format, orientation=None, byte_order="<"):
    exif = Image.Exif()
    exif.endian = byte_order
    exif.update({0x0112: orientation} if orientation else {})
    Image.fromarray(pixels).save(file := io.BytesIO(), format, exif=exif)
    return file.getvalue()


def assert_gives_the_objects(outputs, number, wanted):
    count = int(outputs["count"][number])
    assert count == len(wanted)
    assert not any(outputs[name][number, count:].any() for name in ("boxes", "classes", "scores"))
    assert (np.diff(outputs["scores"][number]) <= 0).all()
    found = np.column_stack(
        [outputs["classes"][number], outputs["boxes"][number][:, [1, 0, 3, 2]], outputs["scores"][number]]
    )
    centre, half = wanted.relative_boxes[:, :2], wanted.relative_boxes[:, 2:] / 2
    for row in np.column_stack([wanted.class_ids, centre - half, centre + half, wanted.scores]):
        assert np.abs(found - row).max(axis=1).min() < 1e-4


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("layout", "top"), [("nchw", 255), ("nhwc", 1), ("nchw", 1)])
def test_layout_and_range(layout, top, suffix, tmp_path):
    golden = np.load(PROBES / "yolo_two_heads.npz")
    axes = (0, 3, 1, 2) if layout == "nchw" else (0, 1, 2, 3)
    batch = golden["image"][None].transpose(axes).astype(np.float32) * top / 255
    options = {"layout": layout, "input_range": top}
    (export,) = yoloconv.convert(*TWO_HEADS, tmp_path / f"m{suffix}", **options)
    assert_matches_darknet(run(export.path, batch, ["detections"])["detections"][0], golden)
    assert export.inputs[0].shape[1:] == batch.shape[1:] == yoloconv.inspect(export.path).inputs[0].shape[1:]
    (raw,), (plain,) = (
        yoloconv.convert(*TWO_HEADS, tmp_path / f"{len(o)}{suffix}", outputs="raw", **o) for o in (options, {})
    )
    wanted = outputs_of(plain.path, golden["image"])[0]["head_1"][None].transpose(axes)
    np.testing.assert_allclose(run(raw.path, batch, ["head_1"])["head_1"], wanted, atol=1e-4)
    assert [yoloconv.inspect(e.path).details["description"]["format_version"] for e in (raw, plain)] == [2, 1]


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        *((suffix, {"input_type": "uint8"}) for suffix in SUFFIXES),
        (".tflite", {"outputs": "nms", "input_range": 1}),
        *((s, {"outputs": "raw", "input_range": 1, "quantize": "int8", "calibration": SAMPLES}) for s in SUFFIXES[1:]),
        (".tflite", {"input_type": "uint8", "input_range": 1, "quantize": "int8", "calibration": SAMPLES}),
        (".onnx", {"input_type": "uint8", "quantize": "int8", "calibration": SAMPLES, "batch": 2}),
    ],
)
def test_channels_first_goes_with_the_other_options(suffix, options, tmp_path):
    (export,) = yoloconv.convert(DEMO, None, tmp_path / f"m{suffix}", layout="nchw", size=(256, 224), **options)
    assert len(yoloconv.Detector(export.path)(SCENES[1])) >= 6


@pytest.mark.parametrize("name", ["m.onnx", "m.pb", "served"])
@pytest.mark.parametrize("size", [None, "any"])
def test_built_in_suppression_gives_detects_objects(name, size, tmp_path, demo_detector):
    (export,) = yoloconv.convert(DEMO, None, tmp_path / name, format="savedmodel", outputs="nms", size=size)
    batch = np.stack([read_image(SCENES[1]), np.zeros((416, 416, 3), np.uint8), read_image(SCENES[5])])
    outputs = (
        serve(export.path, batch)
        if name == "served"
        else run(export.path, batch, ["boxes", "classes", "scores", "count"])
    )
    assert [tensor.shape for tensor in export.outputs] == [(None, 100, 4), (None, 100), (None, 100), (None,)]
    for number, wanted in enumerate(demo_detector.detect_batch(batch)):
        assert_gives_the_objects(outputs, number, wanted)
    assert outputs["count"][1] == 0
    assert [len(found) for found in yoloconv.Detector(export.path).detect_batch(batch)] == outputs["count"].tolist()
    if name == "m.onnx":
        onnx.checker.check_model(export.path, full_check=True)
        assert not any(values.any() for values in run(export.path, batch[1:2], list(outputs)).values())


@expects_warnings("uses plain IoU")
@pytest.mark.parametrize("name", ["yolo_two_heads", "yolo_new_coords", "gaussian_yolo", "region", "detection"])
@pytest.mark.parametrize("most", [3, 5000])
def test_built_in_suppression_of_each_head(name, most, tmp_path):
    settings = yoloconv.Suppression(0.1, 0.3, most)
    for export in yoloconv.convert(
        *probe(name), [tmp_path / "m.onnx", tmp_path / "m.pb"], outputs="nms", suppression=settings
    ):
        assert export.verification.max_score_error < 1e-4


@expects_warnings(*ODD_PROBES)
@pytest.mark.parametrize("name", sorted(path.stem for path in PROBES.glob("*.npz")))
def test_a_free_size_equals_fixed_exports_or_is_refused(name, tmp_path):
    paths = [tmp_path / "m.onnx", tmp_path / "m.pb"]
    if name in FIXED_LAYERS:
        with pytest.raises(yoloconv.UsageError, match=rf"layer \d+ \[{FIXED_LAYERS[name]}\] depends on the size"):
            yoloconv.convert(*probe(name), paths, size="any")
        return
    exports = yoloconv.convert(*probe(name), paths, size="any")
    step, channels = exports[0].description.size_step, exports[0].description.channels
    onnx.checker.check_model(paths[0], full_check=True)
    assert all(
        export.inputs[0].shape == (None, None, None, channels) and export.verification.other_size for export in exports
    )
    for size in ((4 * step, 4 * step), (9 * step, 9 * step), (11 * step, 5 * step)):
        batch = np.stack([builtin_image(Shape(channels, size[1], size[0]), seed) for seed in range(2)])
        fixed = yoloconv.convert(*probe(name), tmp_path / "fixed.onnx", size=size, verify=False)[0].path
        for path in paths:
            found, wanted = (run(each, batch, ["output_boxes"])["output_boxes"] for each in (path, fixed))
            np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [{}, {"outputs": "raw", "layout": "nchw"}, {"target": "yolov8"}, {"quantize": "int8", "calibration": SAMPLES}],
)
def test_a_free_size_is_chosen_when_detecting(options, tmp_path):
    path = yoloconv.convert(DEMO, None, tmp_path / "m.onnx", size="any", **options)[0].path
    for size in (None, (512, 352)):
        # In this scene no two boxes of one object tie, where rounding would decide which one stays.
        found, wanted = (yoloconv.Detector(model, size=size, threshold=0.6)(SCENES[2]) for model in (path, DEMO))
        assert sorted(found.names) == sorted(wanted.names)
        np.testing.assert_allclose(
            np.sort(found.boxes_xyxy, 0), np.sort(wanted.boxes_xyxy, 0), atol=6 if "quantize" in options else 0.01
        )
    assert yoloconv.verify(path, weights=DEMO, size=(96, 160)).boxes == 945
    with pytest.raises(yoloconv.UsageError, match="multiples of 32, not 500x340.\n  help: Use --size 512x352"):
        yoloconv.Detector(path, size=(500, 340))


def test_a_free_size_is_also_right_between_the_steps(tmp_path):
    files = make_model(tmp_path, NET + CONV + "[maxpool]\nsize=2\nstride=2\n" + CONV + head())
    image = builtin_image(Shape(3, 35, 45))[None]
    fixed = yoloconv.convert(*files, tmp_path / "fixed.onnx", size=(45, 35))[0].path
    for export in yoloconv.convert(*files, [tmp_path / "m.onnx", tmp_path / "m.pb"], size="any"):
        np.testing.assert_allclose(
            *(run(path, image, ["detections"])["detections"] for path in (export.path, fixed)), atol=1e-3
        )


@pytest.mark.parametrize("resize", ["stretch", "letterbox", "crop"])
@pytest.mark.parametrize("channels", [1, 3])
def test_encoded_images_are_fitted_as_detect_does(resize, channels, tmp_path):
    files = make_model(tmp_path, f"[net]\nwidth=48\nheight=416\nchannels={channels}\n" + CONV + head())
    (export,) = yoloconv.convert(*files, tmp_path / "m.pb", input_type="encoded", resize=resize)
    scene = read_image(SCENES[1])
    tall = np.vstack([scene, scene])[:448]  # a height at which Darknet's last row is almost black
    batch = [
        saved(pixels, "PNG") for pixels in (tall[:, :31], scene[:1, :1], scene[:7], scene[:, :48], scene[:50, :60, 0])
    ]
    batch += [saved(np.dstack([scene, scene[..., 0]])[:90], "PNG"), saved(scene[:99, :, 1], "JPEG")]
    batch += [saved(scene[:60, :90], "JPEG", number, "<>"[number % 2]) for number in range(10)]
    fitted = run(export.path, np.array(batch, object), ["pixels/fitted"])["pixels/fitted"]
    for number, (found, file) in enumerate(zip(fitted, batch, strict=True)):
        np.testing.assert_allclose(
            found, fit(load_image(file), export.description.input_shape, resize)[0], atol=2e-3, err_msg=number
        )


@pytest.mark.parametrize("resize", ["stretch", "letterbox"])
def test_a_complete_model_serves_boxes_in_the_original_image(resize, tmp_path, cli):
    options = ("--format", "savedmodel", "--input-type", "encoded", "--outputs", "nms", "--resize", resize)
    outcome = cli("convert", DEMO, "-o", tmp_path / "served", *options, "--max-detections", 10)
    assert outcome.status == 0
    assert "fractions of the image" in outcome.out
    scene = read_image(SCENES[1])
    batch = [saved(scene[:300], "JPEG"), saved(scene[:9, :9] * 0, "PNG"), saved(np.rot90(scene[:, :333]), "JPEG", 6)]
    outputs, wanted = serve(tmp_path / "served", batch), yoloconv.Detector(DEMO, resize=resize).detect_batch(batch)
    for number, found in enumerate(yoloconv.Detector(tmp_path / "served").detect_batch(batch)):
        assert_gives_the_objects(outputs, number, wanted[number])
        assert_gives_the_objects(outputs, number, found)
    assert len(json.dumps({name: values[0].tolist() for name, values in outputs.items()})) < 2000
    lines = printed_lines(cli, tmp_path / "served").replace("YOUR_FILE", str(SCENES[1]))
    exec(lines, scope := {})
    assert scope["outputs"]["count"][0] == 7
    assert yoloconv.verify(tmp_path / "served", weights=DEMO, images=SCENES[:2]).passed


def test_a_model_that_misreads_the_orientation_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(image_decoder, "TURNS", {})
    with pytest.raises(yoloconv.VerificationError):
        yoloconv.convert(*TWO_HEADS, tmp_path / "m.pb", input_type="encoded")


def test_fp16_onnx_is_half_the_size(tmp_path, demo_exports):
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "m.onnx", quantize="fp16")
    assert export.size_bytes < demo_exports[".onnx"].stat().st_size - 0.45 * DEMO.stat().st_size
    assert 1e-5 < export.verification.max_score_error < 0.05
    assert export.description.format_version == 1


def test_int8_onnx_suits_tensorrt_and_runs_on_integer_kernels(tmp_path):
    steps = []
    (export,) = yoloconv.convert(
        DEMO, None, tmp_path / "m.onnx", quantize="int8", calibration=SAMPLES, progress=lambda *step: steps.append(step)
    )
    assert steps == sorted(steps)
    assert len(set(steps)) > 30
    assert steps[-1] == (100, 100)
    onnx.checker.check_model(export.path, full_check=True)
    graph = onnx.load(export.path).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    zero_points = [constants[node.input[2]] for node in graph.node if node.op_type.endswith("izeLinear")]
    assert all(values.dtype == np.int8 and not values.any() for values in zero_points)
    kernels = [values for values in constants.values() if values.dtype == np.int8 and values.ndim == 4]
    wide = [kernel.astype(int) for kernel in kernels]
    pairs = [2 * kernel if kernel.shape[1] % 2 else kernel[:, ::2] + kernel[:, 1::2] for kernel in wide]
    assert max(np.abs(sums).max() for sums in pairs) == 128  # 255 x 128 fits 16 bits
    settings = onnxruntime.SessionOptions()
    settings.optimized_model_filepath, settings.log_severity_level = str(tmp_path / "fused.onnx"), 3
    onnxruntime.InferenceSession(export.path, settings)
    fused = [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node]
    assert fused.count("QLinearConv") == len(kernels)
    assert not {"Conv", "FusedConv"}.intersection(fused)


@expects_warnings(*ODD_PROBES)
@pytest.mark.parametrize("name", sorted(path.stem for path in PROBES.glob("*.npz")))
def test_every_layer_survives_int8_in_onnx(name, tmp_path):
    (export,) = yoloconv.convert(*probe(name), tmp_path / "m.onnx", quantize="int8", calibration=SAMPLES, verify=False)
    image = fit(read_image(SCENES[0], 3), export.description.input_shape, "stretch")[0].round()
    exact = outputs_of(yoloconv.convert(*probe(name), tmp_path / "f.onnx")[0].path, image)[0]["detections"]
    assert np.abs(outputs_of(export.path, image)[0]["detections"] - exact)[:, 4:].mean() < 0.01

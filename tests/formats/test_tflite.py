"""What devices need of a .tflite, and the nms export."""

import zipfile
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import yoloconv
from tests.support import (
    CONV,
    DEMO,
    NET,
    ODD_PROBES,
    PROBES,
    SAMPLES,
    expects_warnings,
    head,
    make_model,
    needs_shared,
    outputs_of,
    probe,
    trained,
)
from yoloconv.commands.convert import job as conversion
from yoloconv.contract.description import Description
from yoloconv.formats.tflite import suppression
from yoloconv.formats.tflite.writer import to_flatbuffer
from yoloconv.graph import ops
from yoloconv.images.image_files import read_image

SCENE = SAMPLES / "scene-1.jpg"
ALL_PROBES = sorted(path.stem for path in PROBES.glob("*.npz"))


def contents(path):
    return yoloconv.inspect(path, nodes="").to_dict()


def interpreter_for(path):
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    return interpreter


@expects_warnings(*ODD_PROBES, "needs TFLite")
@pytest.mark.parametrize("name", ALL_PROBES)
def test_builtin_ops_static_shapes_and_rank_4(name, tmp_path):
    report = contents(yoloconv.convert(*probe(name), tmp_path / "m.tflite", verify=False)[0].path)
    assert report["custom_ops"] == report["flex_ops"] == []
    assert all(len(tensor["shape"]) <= 4 and None not in tensor["shape"] for tensor in report["tensors"])


def test_ops_versions_and_alignment(demo_exports):
    data = demo_exports[".tflite"].read_bytes()
    backbone, decoding = (
        {"CONV_2D", "LEAKY_RELU", "PAD", "ADD", "RESIZE_NEAREST_NEIGHBOR", "CONCATENATION"},
        {"RESHAPE", "LOGISTIC", "SLICE", "EXP", "MUL", "SUB"},
    )
    assert set(contents(demo_exports[".tflite"])["ops"]) == backbone | decoding
    model = schema.Model.GetRootAs(data)
    assert {model.OperatorCodes(index).Version() for index in range(model.OperatorCodesLength())} == {1}
    start = np.frombuffer(data, np.uint8).ctypes.data
    assert all(
        (model.Buffers(index).DataAsNumpy().ctypes.data - start) % 16 == 0 for index in range(1, model.BuffersLength())
    )


@pytest.mark.parametrize(
    ("name", "quantize", "version", "warning"),
    [
        ("conv_stride2", "int8", "1.14.0", None),
        ("conv_stride2", "fp16", "1.15.0", None),
        ("activations_common", "int8", "2.8.0", "CAST version 3"),
        ("conv_groups", None, "2.9.0", "CONV_2D version 6"),
    ],
)
def test_the_oldest_runtime_is_recorded_and_shown(name, quantize, version, warning, tmp_path, cli):
    options = [
        *(["--quantize", quantize] if quantize else []),
        *(["--calibration", SAMPLES] if quantize == "int8" else []),
    ]
    printed = cli("convert", *probe(name), "-o", tmp_path / "m.tflite", "--no-verify", *options).err
    assert f"needs TFLite {version} or later" in printed and warning in printed if warning else "needs" not in printed
    assert f"TFLite {version} or later" in cli("inspect", tmp_path / "m.tflite").out


@pytest.mark.parametrize(("scale", "version"), [(0.5, 2), (0.25, 3)])
def test_int8_mul_has_a_later_version_when_it_scales_up(scale, version):
    x = ops.Node("inputs", ops.Input(), (), (4,), encoding=ops.Encoding("int8", 0.5, 0))
    y = ops.Node("y", ops.Binary("mul"), ("inputs", "inputs"), (4,), encoding=ops.Encoding("int8", scale, 0))
    data = bytes(to_flatbuffer(ops.Graph((x, y), ("y",), Description(4, 1, 1, ()))))
    assert schema.Model.GetRootAs(data).OperatorCodes(0).Version() == version


def test_outputs_have_one_order_by_name_position_and_index(tmp_path):
    files = make_model(tmp_path, NET + CONV + head(classes=4))  # with 4 classes, shapes cannot tell scores from boxes
    for kind, names in (("boxes", ["detections", "output_boxes"]), ("nms", ["boxes", "classes", "scores", "count"])):
        interpreter = interpreter_for(yoloconv.convert(*files, tmp_path / f"{kind}.tflite", outputs=kind)[0].path)
        details = interpreter.get_output_details()
        assert (
            [entry["name"] for entry in details]
            == [entry["name"] for entry in sorted(details, key=lambda e: e["index"])]
            == names
        )
        served = interpreter.get_signature_list()["serving_default"]
        assert served["inputs"] == ["inputs"]
        assert sorted(served["outputs"]) == sorted(names)


@pytest.mark.parametrize(
    ("options", "input_type", "outputs"),
    [
        ({}, "float32", [("float32", [1, 192, 8])] * 2),
        ({"quantize": "fp16", "input_type": "uint8"}, "uint8", [("float32", [1, 192, 8])] * 2),
        ({"quantize": "int8"}, "float32", [("float32", [1, 192, 8])] * 2),
        ({"outputs": "raw"}, "float32", [("float32", [1, 8, 12, 16])]),
        ({"outputs": "raw", "quantize": "int8"}, "int8", [("int8", [1, 8, 12, 16])]),
        ({"outputs": "raw", "quantize": "int8", "input_type": "uint8"}, "uint8", [("int8", [1, 8, 12, 16])]),
        (
            {"outputs": "nms", "suppression": yoloconv.Suppression(max_detections=7)},
            "uint8",
            [("float32", s) for s in ([1, 7, 4], [1, 7], [1, 7], [1])],
        ),
    ],
)
def test_shape_and_type_of_each_profile(options, input_type, outputs, tmp_path):
    calibration = SAMPLES if options.get("quantize") == "int8" else None
    (export,) = yoloconv.convert(*make_model(tmp_path), tmp_path / "m.tflite", calibration=calibration, **options)
    interpreter = interpreter_for(export.path)
    assert interpreter.get_input_details()[0]["dtype"] == np.dtype(input_type)
    assert [
        (np.dtype(entry["dtype"]).name, entry["shape"].tolist()) for entry in interpreter.get_output_details()
    ] == outputs
    assert [(tensor.dtype, list(tensor.shape)) for tensor in export.outputs] == outputs


@pytest.mark.parametrize("model", ["yolov3", pytest.param("yolo-fastest-1.1-xl", marks=needs_shared)])
def test_all_convolutions_run_on_xnnpack(model, tmp_path):
    files = {"cfg": model, "random_weights": True} if model == "yolov3" else {"cfg": trained(model)}
    path = yoloconv.convert(**files, output=tmp_path / "m.tflite", verify=False)[0].path
    operators = interpreter_for(path)._get_ops_details()
    delegates = [operator for operator in operators if operator["op_name"] == "DELEGATE"]
    absorbed = {index for delegate in delegates for index in delegate["inputs"]}
    kernels = {operator["inputs"][1] for operator in operators if "CONV" in operator["op_name"]}
    assert len(kernels) >= 75
    assert kernels <= absorbed
    path.unlink()


@pytest.mark.parametrize(("quantize", "tolerance"), [(None, 1e-5), ("int8", 0.1)])
def test_prelu_equals_leaky(quantize, tolerance, tmp_path):
    options = {"quantize": quantize, "calibration": quantize and SAMPLES, "size": 160}
    leaky, prelu = (
        yoloconv.convert(DEMO, None, tmp_path / f"{on}.tflite", leaky_as_prelu=on, **options)[0].path
        for on in (False, True)
    )
    report = contents(prelu)
    assert "LEAKY_RELU" not in report["ops"]
    assert report["ops"]["PRELU"] == contents(leaky)["ops"]["LEAKY_RELU"]
    assert all(len(tensor["shape"]) == 1 for tensor in report["tensors"] if tensor["name"].endswith("/slopes"))
    image = read_image(SCENE)[:160, 100:260]
    np.testing.assert_allclose(
        *(outputs_of(path, image)[0]["detections"][:, 4] for path in (leaky, prelu)), atol=tolerance
    )


@pytest.mark.parametrize("quantize", [None, "int8"])
def test_nms_export_gives_the_same_objects_and_survives_a_blank_image(quantize, tmp_path, demo_detector):
    path = tmp_path / "m.tflite"
    yoloconv.convert(DEMO, None, path, outputs="nms", quantize=quantize, calibration=quantize and SAMPLES)
    report = contents(path)
    assert (report["custom_ops"], report["flex_ops"]) == (["TFLite_Detection_PostProcess"], [])
    assert report["metadata"]["outputs"] == ["location", "category", "score", "number of detections"]
    assert zipfile.ZipFile(path).read("labelmap.txt") == DEMO.with_suffix(".names").read_bytes()

    found, blank = outputs_of(path, read_image(SCENE), np.zeros((416, 416, 3)))
    assert not any(values.any() for values in blank.values())
    wanted = demo_detector(SCENE)
    assert found["count"] == len(wanted)
    assert (np.diff(found["scores"]) <= 0).all()
    for box, class_id in zip(wanted.boxes_xyxy, wanted.class_ids, strict=True):
        errors = np.abs(found["boxes"][found["classes"] == class_id][:, [1, 0, 3, 2]] * 416 - box).max(axis=1)
        assert errors.min() < (12 if quantize else 0.01)
    assert sorted(yoloconv.Detector(path)(SCENE).names) == sorted(wanted.names)


def test_nms_export_loses_no_class_on_any_number_of_threads(tmp_path):
    path, image = yoloconv.convert(DEMO, None, tmp_path / "m.tflite", outputs="nms")[0].path, read_image(SCENE)[None]
    for threads in (1, 2, 3, 4, 5, 8):
        result = Interpreter(str(path), num_threads=threads).get_signature_runner()(inputs=image)
        assert sorted(result["classes"][0, : int(result["count"][0])]) == [2, 2, 3, 3, 4, 4, 5]


@expects_warnings("uses plain IoU")
@pytest.mark.parametrize("name", ["yolo_two_heads", "yolo_new_coords", "gaussian_yolo", "region", "detection"])
def test_nms_export_of_each_head(name, tmp_path):
    assert yoloconv.convert(*probe(name), tmp_path / "m.tflite", outputs="nms")[0].verification.max_score_error < 1e-4


@expects_warnings("only the model's rows were compared")
@pytest.mark.parametrize("quantize", [None, "int8"])
def test_nms_export_is_verified_without_objects(quantize, tmp_path, monkeypatch):
    def no_objects(weights):
        weights[2]["bias"][4::8] = -9

    options = {"outputs": "nms", "quantize": quantize, "calibration": quantize and SAMPLES}
    files = make_model(tmp_path, edit=no_objects)
    assert yoloconv.convert(*files, tmp_path / "m.tflite", **options)[0].verification.boxes == 192
    lower = conversion.lower

    def with_the_grid_turned(network, weights, description):
        heads = tuple(replace(head, grid_hw=head.grid_hw[::-1]) for head in description.heads)
        return replace(lower(network, weights, replace(description, heads=heads)), description=description)

    monkeypatch.setattr(conversion, "lower", with_the_grid_turned)
    with pytest.raises(yoloconv.VerificationError):
        yoloconv.convert(*files, tmp_path / "m.tflite", **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"w_scale": 5.0}, "not among the rows"), ({"nms_score_threshold": 0.9999}, "has lost a box")],
)
def test_a_wrong_suppression_op_fails(change, message, tmp_path, monkeypatch):
    dumps = suppression.flexbuffers.Dumps
    monkeypatch.setattr(suppression.flexbuffers, "Dumps", lambda options: dumps(options | change))
    with pytest.raises(yoloconv.VerificationError, match=message):
        yoloconv.convert(DEMO, None, tmp_path / "m.tflite", outputs="nms", images=SCENE)


def test_fp16_halves_the_weights_and_can_fail(tmp_path, demo_exports, monkeypatch):
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "m.tflite", quantize="fp16", images=SAMPLES)
    assert export.size_bytes < demo_exports[".tflite"].stat().st_size - 0.45 * DEMO.stat().st_size
    assert 1e-5 < export.verification.max_score_error < export.verification.score_limit
    lower = conversion.lower
    monkeypatch.setattr(
        conversion,
        "lower",
        lambda n, w, d: lower(n, w, replace(d, heads=tuple(replace(h, scale_x_y=2) for h in d.heads))),
    )
    with pytest.raises(yoloconv.VerificationError):
        yoloconv.convert(DEMO, None, tmp_path / "m.tflite", quantize="fp16")

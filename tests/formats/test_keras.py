"""The Keras export, and the way back from it."""

import pickle
import zipfile

import keras
import numpy as np
import pytest

import yoloconv
from tests.support import (
    CONV,
    DATA,
    DEMO,
    NET,
    ODD_PROBES,
    PROBES,
    ROOT,
    SAMPLES,
    TINY,
    TINYS_MASK,
    assert_matches_darknet,
    expects_warnings,
    head,
    make_model,
    needs_shared,
    outputs_of,
    probe,
    python,
    trained,
    write_seeded_weights,
)

IMAGES = np.random.default_rng(0).uniform(0, 255, (2, 32, 48, 3)).astype(np.float32)


def floats(path):
    data = path.read_bytes()
    return data[20 if data[4] >= 2 or data[0] else 16 :]


def there_and_back(cfg, weights, golden, folder, slack=1):
    size = golden["image"].shape[1::-1]
    yoloconv.convert(cfg, weights, folder / "m.keras", size=size, verify=False)
    model = keras.saving.load_model(folder / "m.keras")
    values = keras.tree.flatten(model(golden["image"][None].astype(np.float32)))[0][0].numpy()
    assert_matches_darknet(values, golden, slack)
    model.save(folder / "again.keras")
    return yoloconv.convert(cfg, folder / "again.keras", folder / "back.weights", verify=False)[0].path


@expects_warnings(*ODD_PROBES)
@pytest.mark.parametrize("name", sorted(path.stem for path in PROBES.glob("*.cfg")))
def test_probes_match_darknet_and_come_back_bit_for_bit(name, tmp_path):
    cfg, weights = probe(name)
    back = there_and_back(cfg, weights, np.load(PROBES / f"{name}.npz"), tmp_path)
    (direct,) = yoloconv.convert(cfg, weights, tmp_path / "direct.weights", verify=False)
    assert floats(back) == floats(direct.path)
    transposed = max(np.fromfile(weights, "<i4", 2)) > 1000  # an old order, which is not written again
    assert transposed or floats(back) == floats(weights)


@pytest.mark.sweep
@expects_warnings("names are assumed")
def test_yolov3(tmp_path):
    golden = np.load(DATA / "stock" / "yolov3.npz")
    weights = write_seeded_weights(golden, tmp_path / "seeded.weights")
    assert floats(there_and_back("yolov3", weights, golden, tmp_path, 5)) == floats(weights)


@needs_shared
@pytest.mark.parametrize(
    "name",
    ["yolov4-tiny"]
    + [
        pytest.param(name, marks=pytest.mark.sweep)
        for name in ("yolov3-tiny", "yolo-fastest-1.1", "yolo-fastest-1.1-xl", "yoloface-500k-v2", "tiny-darknet")
    ],
)
@expects_warnings(TINYS_MASK)
def test_trained_models(name, tmp_path):
    weights = trained(name)
    back = there_and_back(weights.with_suffix(".cfg"), weights, np.load(weights.with_suffix(".npz")), tmp_path)
    assert floats(back) == floats(weights)


def test_it_loads_without_yoloconv_and_is_an_export_like_any_other(tmp_path, cli, demo_detector):
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "m.keras")
    assert (export.verification.engine, export.verification.boxes) == ("Keras", 10647)
    code = f"import sys\nsys.modules['yoloconv'] = None\n{export.python}\n"
    code += "print(model.input.name, *model.output_names, model.get_layer('conv_0_bn').epsilon, outputs[1].shape)"
    assert python(code) == "inputs detections output_boxes 1e-05 (1, 10647, 11)\n"
    assert yoloconv.inspect(export.path).description == export.description
    found = pickle.loads(pickle.dumps(yoloconv.Detector(export.path)))(SAMPLES / "scene-1.jpg")
    np.testing.assert_allclose(found.scores, demo_detector(SAMPLES / "scene-1.jpg").scores, atol=1e-4)
    assert "Conv2D" in cli("inspect", export.path, "--nodes").out


def test_a_file_of_a_later_keras_asks_for_that(tmp_path):
    (export,) = yoloconv.convert(*make_model(tmp_path), tmp_path / "m.keras")
    with zipfile.ZipFile(export.path) as old, zipfile.ZipFile(tmp_path / "later.keras", "w") as new:
        new.writestr("metadata.json", '{"keras_version": "3.100.0"}')
        new.writestr("config.json", old.read("config.json").replace(b'"filters":', b'"novelty": 1, "filters":'))
        new.writestr("model.weights.h5", old.read("model.weights.h5"))
    with pytest.raises(yoloconv.ModelError, match=r"(?s)saved by Keras 3\.100\.0.*upgrade keras"):
        yoloconv.inspect(tmp_path / "later.keras")


def tuned(files, folder, **options):
    yoloconv.convert(*files, folder / "m.keras", **options)
    model = keras.saving.load_model(folder / "m.keras")
    images = IMAGES.transpose(0, 3, 1, 2) / 255 if options.get("layout") else IMAGES
    model.compile(keras.optimizers.Adam(0.01), "mse")
    model.fit(images, keras.tree.map_structure(np.zeros_like, model(images)), epochs=3, verbose=0)
    model.save(folder / "tuned.keras")
    return model, images


@pytest.mark.parametrize("options", [{}, {"outputs": "raw"}, {"layout": "nchw", "input_range": 1}])
def test_a_tuned_model_reaches_other_formats(options, tmp_path, cli):
    text = NET + CONV + CONV + CONV.replace("stride=2", "stride=1") + "[shortcut]\nfrom=-2\nweights_type=per_feature\n"
    text += "weights_normalization=relu\n[batchnorm]\n[convolutional]\nactivation=linear\n[route]\nlayers=-2\n" + head()
    cfg, weights = make_model(tmp_path, text)
    model, images = tuned((cfg, weights), tmp_path, **options)
    (export,) = yoloconv.convert(cfg, tmp_path / "tuned.keras", tmp_path / "t.tflite", **options)
    wanted = keras.tree.flatten(model(images))[0][0]
    np.testing.assert_allclose(next(iter(outputs_of(export.path, IMAGES[0])[0].values())), wanted, rtol=1e-4, atol=1e-4)
    assert not yoloconv.verify(export.path, cfg, weights).passed
    assert yoloconv.verify(export.path, cfg, tmp_path / "tuned.keras").passed
    done = cli("convert", cfg, tmp_path / "tuned.keras", "-o", tmp_path / "t.weights")
    assert done.status == 0
    assert "Verified" in done.out
    assert yoloconv.verify(export.path, cfg, tmp_path / "t.weights").passed
    assert cli("detect", tmp_path / "tuned.keras", SAMPLES, "--cfg", cfg, "-o", tmp_path / "out").status == 0
    assert "Give the cfg" in cli("detect", tmp_path / "tuned.keras", SAMPLES).err


def test_an_export_inside_a_model_for_training_is_found(tmp_path):
    files = make_model(tmp_path)
    inner = keras.saving.load_model(yoloconv.convert(*files, tmp_path / "m.keras", outputs="raw")[0].path)
    x = keras.Input((32, 48, 3))
    keras.Model(x, inner(keras.layers.RandomFlip()(x))).save(tmp_path / "outer.keras")
    assert floats(yoloconv.convert(files[0], tmp_path / "outer.keras", tmp_path / "b.weights")[0].path) == floats(
        files[1]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NET + CONV + CONV.replace("=8", "=4") + head(), r"layer 1 .* needs \d+ values in its kernel"),
        (NET + CONV + CONV.replace("leaky", "relu") + head(), "layer 1 .* computes something else"),
        (NET + CONV + CONV.replace("stride=2", "stride=1") + head(), "layer 1 .* computes something else"),
        (NET + CONV + CONV.replace("batch_normalize=1", "") + head(), "layer 1 .* no layer 'conv_1_bn'"),
        (NET + CONV + CONV + head(classes=4), "layer 2 .* needs"),
        (NET + CONV + CONV + head(anchors="6,8, 12,10"), r"layer 3 \[yolo\].* do not follow"),
        (TINY + "[route]\nlayers=0\n" + head(), "its layer 'conv_5' has weights"),
    ],
)
def test_another_architecture_is_refused_with_its_first_layer(text, message, tmp_path):
    yoloconv.convert(*make_model(tmp_path, text, name="other"), tmp_path / "export.keras", verify=False)
    keras.saving.load_model(tmp_path / "export.keras").save(tmp_path / "m.keras")  # as after a training
    with pytest.raises(yoloconv.WeightsError, match=message):
        yoloconv.convert(make_model(tmp_path)[0], tmp_path / "m.keras", tmp_path / "out.weights")
    assert not (tmp_path / "out.weights").exists()


def test_bad_files_and_options(tmp_path, cli):
    cfg, weights = make_model(tmp_path)
    model = keras.saving.load_model(yoloconv.convert(cfg, weights, tmp_path / "m.keras")[0].path)
    keras.Model(model.input, keras.layers.Lambda(lambda x: x)(model.outputs[0])).save(tmp_path / "code.keras")
    model.get_layer("conv_1").kernel.assign(model.get_layer("conv_1").kernel * np.nan)
    model.save(tmp_path / "nan.keras")
    (tmp_path / "cut.keras").write_bytes((tmp_path / "m.keras").read_bytes()[:2000])
    for arguments, message in (
        ((tmp_path / "nan.keras", "-o", "x.pb"), "The training diverged"),
        ((tmp_path / "code.keras", "-o", "x.pb"), "no Lambda"),
        ((tmp_path / "cut.keras", "-o", "x.pb"), "damaged or cut off"),
        ((weights, "-o", weights), "would overwrite"),
        ((weights, "-o", "x.weights", "--quantize", "fp16"), "only the trained values"),
        ((weights, "-o", "x.keras", "--outputs", "nms"), "works only for"),
        ((weights, "-o", "x.keras", "--rename", "inputs=a/b"), "a slash in --rename"),
    ):
        done = cli("convert", cfg, *arguments)
        assert done.status == 2, done.err
        assert message in done.err, done.err


@pytest.mark.sweep
def test_the_demonstration_models_training_runs(tmp_path):
    python(f"import sys, training.train as t; sys.argv[1:] = ['--steps=3', '--folder={tmp_path}']; t.main()", cwd=ROOT)
    assert (tmp_path / "shapes.weights").stat().st_size == DEMO.stat().st_size


@pytest.mark.parametrize("name", ["conv_0", "conv_0_bn", "conv_0_output"])
def test_a_name_that_a_keras_layer_has(name, tmp_path):
    with pytest.raises(yoloconv.UsageError, match="Choose another name"):
        yoloconv.convert(*make_model(tmp_path), tmp_path / "m.keras", rename={"output_boxes": name})

"""Darknet files in each engine, the shortcuts that they take there, and the choice between the engines."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import yoloconv
from tests.support import (
    CONV,
    DATA,
    DEMO,
    NET,
    ODD_PROBES,
    PROBES,
    SAMPLES,
    assert_matches_darknet,
    expects_warnings,
    head,
    make_model,
    needs_shared,
    probe,
    python,
    trained,
    write_seeded_weights,
)
from yoloconv.contract.decoding import score_rows
from yoloconv.detection.detector import pipeline_of
from yoloconv.engines.table import ENGINES
from yoloconv.importing.loader import import_model
from yoloconv.reference.forward import run

ALL_PROBES = sorted(path.stem for path in PROBES.glob("*.npz"))
QUICK = [name for name in ("onnxruntime", "litert", "openvino") if ENGINES[name].installed]
needs_openvino = pytest.mark.skipif("openvino" not in QUICK, reason="`make check-openvino` installs it")


def model_of(cfg, weights, **options):
    return pipeline_of(yoloconv.Detector(weights, cfg=cfg, **options)).model


def rows_in(model, image):
    return next(model.read([image]))[0].values


@pytest.fixture
def winograd(monkeypatch):
    """On any processor."""
    monkeypatch.setattr("yoloconv.formats.onnx.winograd.gains_here", lambda: True)


def products_in(model):
    return sum(node.op_type == "MatMul" for node in onnx.load_from_string(model.file.in_memory().content).graph.node)


@expects_warnings(*ODD_PROBES)
@pytest.mark.parametrize("name", ALL_PROBES)
def test_each_engine_gives_darknets_rows_on_each_probe(name):
    golden = np.load(PROBES / f"{name}.npz")
    for engine in QUICK:
        assert_matches_darknet(rows_in(model_of(*probe(name), engine=engine), golden["image"]), golden)


@needs_shared
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["yolov4-tiny", "yolo-fastest-1.1"])
def test_each_engine_gives_darknets_rows_on_trained_models(name, engine):
    if not ENGINES[engine].installed:
        pytest.skip(f"{engine} is not installed")
    golden = np.load(trained(name).with_suffix(".npz"))
    assert_matches_darknet(rows_in(model_of(None, trained(name), engine=engine), golden["image"]), golden)


@expects_warnings("COCO's names are assumed")
def test_yolov3_by_winograds_method_gives_darknets_rows(winograd, tmp_path):
    golden = np.load(DATA / "stock" / "yolov3.npz")
    model = model_of("yolov3", weights := write_seeded_weights(golden, tmp_path / "m.weights"), engine="onnxruntime")
    weights.unlink()
    assert products_in(model) == 3 * 24
    assert_matches_darknet(rows_in(model, golden["image"]), golden, 5)


@pytest.mark.parametrize(("width", "height"), [(32, 32), (37, 30), (25, 23), (24, 29), (7, 131)])
def test_winograds_squares_need_not_fit_the_map(width, height, winograd, tmp_path):
    wide = "[convolutional]\nfilters={}\nsize=3\npad=1\nactivation=leaky\n"
    text = f"[net]\nwidth={width}\nheight={height}\nchannels=3\n" + wide.format(72) + wide.format(104) + head()
    files = make_model(tmp_path, text)
    model, darknet = model_of(*files, engine="onnxruntime"), import_model(*files)
    images = np.random.default_rng(0).integers(0, 256, (2, height, width, 3), np.uint8)
    assert products_in(model) == 3
    for (reading,), image in zip(model.read(list(images)), images, strict=True):
        assert_matches_darknet(reading.values, {"rows": run(darknet.network, darknet.weights, image)})


@expects_warnings(*ODD_PROBES)
@pytest.mark.parametrize("name", ALL_PROBES)
def test_testing_objectness_first_loses_no_box(name):
    image, model = np.load(PROBES / f"{name}.npz")["image"], model_of(*probe(name), engine="litert")
    rows = rows_in(model, image)
    scores = np.sort((rows[:, 5:] * rows[:, 4:5]).max(axis=1))
    for threshold in (0, float(scores[len(scores) // 2]) * 0.99, float(scores[-1]) * 0.99, 1):
        few = score_rows(next(model.read_above([image], threshold)).values, threshold, model.description.heads)
        for found, wanted in zip(few, score_rows(rows, threshold, model.description.heads), strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(("depth", "size", "groups"), [(32, 1, 1), (32, 3, 1), (18, 3, 1), (19, 3, 1), (36, 3, 2)])
def test_no_sum_overflows_in_int8_onnx(depth, size, groups, tmp_path):
    """The worst case: large weights in every arrangement, on inputs that are all near the top of their range."""
    layer = "[convolutional]\nfilters={}\nsize={}\ngroups={}\npad=1\nactivation=linear\n"
    text = (
        NET + layer.format(depth, 1, 1) + layer.format(16, size, groups) + "[yolo]\nclasses=3\nnum=2\nanchors=6,8,9,9\n"
    )

    def edit(weights):
        weights[0]["kernel"][:], weights[0]["bias"][:] = 1 / 3, 0
        kernel, channels = weights[1]["kernel"], np.arange(depth // groups)
        for number, chosen in enumerate([(0, 1, 2, 3), (0, 2), (1, 2), (0, 3)] * 4):
            kernel[number] = np.isin(channels % 4, chosen)[:, None, None] / kernel[0].size
        weights[1]["bias"][:] = 0

    files, white = make_model(tmp_path, text, edit), np.full((32, 48, 3), 255, np.uint8)
    for level in (100, 255):
        Image.fromarray(np.full_like(white, level)).save(tmp_path / f"{level}.png")
    options = {"quantize": "int8", "calibration": sorted(tmp_path.glob("*.png")), "outputs": "raw", "verify": False}
    (export,) = yoloconv.convert(*files, tmp_path / "m.onnx", **options)
    wanted = next(model_of(*files, engine="litert").outputs([white]))["head_0"]
    for engine in {*QUICK} - {"litert"}:
        found = next(model_of(None, export.path, engine=engine).outputs([white]))["head_0"]
        np.testing.assert_allclose(found, wanted, atol=0.08)  # a step of the head's encoding


@pytest.mark.parametrize(("groups", "engine"), [(1, "ONNX Runtime"), (2, "LiteRT")])
def test_the_network_alone_decides_the_engine(groups, engine, tmp_path, monkeypatch):
    monkeypatch.setenv("YOLOCONV_CACHE", str(tmp_path / "cache"))
    _, weights = make_model(tmp_path, NET + CONV + CONV + f"groups={groups}\n" + head())
    detector = yoloconv.Detector(weights)
    yoloconv.detect(detector, SAMPLES, tmp_path / "out", pictures=False)
    assert detector.engine == engine
    assert not (tmp_path / "cache").exists()
    assert yoloconv.Detector(weights, engine="tensorflow").engine == "TensorFlow"


def test_an_onnx_file_is_loaded_once(demo_exports, tmp_path, monkeypatch):
    loads, load = [], onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *a, **k: loads.append(a[0]) or load(*a, **k))
    yoloconv.detect(demo_exports[".onnx"], SAMPLES, tmp_path, pictures=False)
    assert loads == [demo_exports[".onnx"]]


def test_an_engine_that_cannot_run_the_file_is_refused(demo_exports, cli, tmp_path):
    outcome = cli("detect", demo_exports[".tflite"], SAMPLES, "-o", tmp_path / "out", "--engine", "onnxruntime")
    assert outcome.status == 2
    assert "Use --engine litert" in outcome.err


@needs_openvino
def test_openvino_runs_an_export_and_never_loads_its_telemetry(demo_exports, tmp_path):
    (tmp_path / "openvino_telemetry.py").write_text("print('telemetry')")
    code = "import sys, yoloconv as y; d = y.Detector(sys.argv[1], engine=sys.argv[2]); "
    code += "print(d.engine, d(sys.argv[3]).names)"
    ours, theirs = (
        python(code, demo_exports[".onnx"], engine, SAMPLES / "scene-1.jpg", cwd=tmp_path)
        for engine in ("onnxruntime", "openvino")
    )
    assert theirs == ours.replace("ONNX Runtime", "OpenVINO")


@pytest.mark.parametrize(
    ("about", "is_used"),
    [("AuthenticAMD\ncpu family\t: 25", True), ("AuthenticAMD\ncpu family\t: 23", False), ("GenuineIntel", False)],
)
@pytest.mark.skipif(sys.platform != "linux", reason="it stands in for /proc/cpuinfo")
def test_winograd_is_only_for_processors_where_it_was_measured(about, is_used, tmp_path, monkeypatch):
    (tmp_path / "cpuinfo").write_text(about)
    monkeypatch.setattr("yoloconv.formats.onnx.winograd.Path", lambda _: tmp_path / "cpuinfo")
    wide = "[convolutional]\nfilters=96\nsize=3\npad=1\nactivation=leaky\n"
    assert bool(products_in(model_of(*make_model(tmp_path, NET + wide * 2 + head()), engine="onnxruntime"))) == is_used


@needs_openvino
def test_bf16_is_close_and_is_part_of_the_resume_key(demo_exports, demo_detector, tmp_path):
    for model in (DEMO, demo_exports[".onnx"]):
        try:
            detector = yoloconv.Detector(model, precision="bf16")
        except yoloconv.UsageError as error:
            assert "no bf16 instructions" in str(error)
            pytest.skip("this processor has no bf16")
        result = yoloconv.compare(demo_detector, detector, SAMPLES, score_tolerance=0.05, pixel_tolerance=3, allow=10)
        assert result.passed
        assert result.max_score_difference > 1e-4
    yoloconv.detect(demo_exports[".onnx"], SAMPLES, tmp_path, pictures=False)
    with pytest.raises(yoloconv.UsageError, match="differed in: precision"):
        yoloconv.detect(detector, SAMPLES, tmp_path, pictures=False, resume=True)


def test_bf16_is_refused_where_it_cannot_run(demo_exports, cli, tmp_path):
    refusals = {
        "--precision applies only to Darknet files, a checkpoint or a float .onnx": [demo_exports[".tflite"]],
        "--precision bf16 runs only in OpenVINO": [DEMO, "--engine", "litert"],
    }
    for problem, more in refusals.items():
        done = cli("detect", *more, SAMPLES, "-o", tmp_path, "--precision", "bf16")
        assert done.status == 2
        assert problem in done.err

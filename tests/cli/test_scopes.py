"""Every option is run against every kind of model. It changes the result, or it is refused."""

import json
import shutil
from contextlib import chdir

import pytest

import yoloconv
from tests.helpers.endings import End, raw_export, with_ending
from tests.support import CONV, DEMO, NET, SAMPLES, make_model
from yoloconv.commands.convert.options import ConvertOptions
from yoloconv.commands.inspect.options import InspectOptions
from yoloconv.options.declarations import Flag, Scope, declared
from yoloconv.options.models import DetectorOptions

SCENE = SAMPLES / "scene-1.jpg"
CLASSIFIER = NET + CONV + "[avgpool]\n[softmax]\n"
ANCHORS = ",".join(map(str, range(20, 38)))
# For each option, a value that differs from what every model below has.
VALUES = {
    "--trained-with": "experiencor",
    "--anchors": ANCHORS,
    "--source-range": "1",
    "--weights-key": "ema",
    "--cfg": "other.cfg",
    "--names": "other.names",
    "--resize": "letterbox",
    "--threshold": "0.995",
    "--iou": "0.99",
    "--nms-kind": "diounms",
    "--classes": "1",
    "--agnostic": "",
    "--tile": "",
    "--tile-size": "200",
    "--tile-overlap": "0.1",
    "--weights": "missing.weights",
    "--input-range": "1",
    "--input-mean": "100",
    "--input-std": "60,60,60",
    "--source-order": "bgr",
    "--channel-order": "bgr",
    "--precision": "bf16",
    "--size": "128",
    "--top": "2",
    "--nodes": "conv",
    "--random-weights": "",
    "--seed": "7",
    "--tolerance": "0.5",
    "--images": "missing",
    "--format": "tflite",
    "--for": "yolov8",
    "--batch": "2",
    "--outputs": "raw",
    "--rename": "inputs=pixels",
    "--input-type": "uint8",
    "--layout": "nchw",
    "--partial": "",
    "--quantize": "fp16",
    "--calibration": "missing",
    "--max-ram": "1kB",
    "--max-bytes": "1kB",
    "--leaky-as-prelu": "",
    "--max-detections": "3",
}
# A port's name is a statement of where the model came from. It may be true, and yet change nothing.
STATEMENTS = {("--trained-with", model) for model in ("decoded.onnx", "raw.onnx", "classifier.weights")}
RAW = f"raw.onnx --anchors {ANCHORS.replace('20', '19')} --input-range 1 --names m.names"
JOBS = [
    *(
        (DetectorOptions, f"detect {model} {SCENE} --no-pictures")
        for model in ("m.weights", "m.onnx", "nms.onnx", "decoded.onnx --input-range 1", RAW, "classifier.weights")
    ),
    *(
        (DetectorOptions, f"compare {sides} {SCENE} --json")
        for sides in ("results other", "m.onnx small.onnx", "m.weights small.onnx")
    ),
    *(
        (ConvertOptions, f"convert {model} --no-verify -o {output}")
        for model in ("m.weights", "m.cfg m.onnx", "classifier.weights")
        for output in ("out/new.onnx", "out/new.weights")
    ),
    *((InspectOptions, f"inspect {model} --json") for model in ("m.cfg", "m.weights", "m.onnx", "decoded.onnx")),
]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    with chdir(folder):
        shutil.copy(DEMO, "m.weights")
        text = DEMO.with_suffix(".cfg").read_text()
        (folder / "m.cfg").write_text(text)
        (folder / "other.cfg").write_text(text.replace("leaky", "relu").replace("=416", "=96").replace("classes=6", ""))
        shutil.copy(DEMO.with_suffix(".names"), "m.names")
        (folder / "other.names").write_text("a\nb\nc\nd\ne\nf\n")
        make_model(folder, CLASSIFIER, name="classifier")
        for name, options in {"m": {}, "small": {"size": 320}, "nms": {"outputs": "nms"}}.items():
            yoloconv.convert("m.weights", None, f"{name}.onnx", verify=False, **options)
        raw = raw_export((DEMO, None), folder / "ours.onnx")
        with_ending(raw, End("raw", "nchw"), folder / "raw.onnx")
        with_ending(raw, End("decoded"), folder / "decoded.onnx")
        yoloconv.detect("m.onnx", SCENE, "results")
        yoloconv.detect("small.onnx", SCENE, "other")
    return folder


def outcome(cli, folder, words):
    """None for a refusal, and otherwise all that the command left."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    done = cli(*words, *(["-o", "out"] if words[0] == "detect" else []))
    if done.status == 2:
        return None
    return {path.name: path.read_bytes() for path in (folder / "out").glob("[!.]*")} or json.loads(done.out)


@pytest.mark.parametrize(("options", "command"), JOBS, ids=[command[:40] for _, command in JOBS])
def test_an_option_changes_the_result_or_is_refused(options, command, models, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(models, tmp_path / "work"))
    words = command.split()
    plain = outcome(cli, tmp_path / "work", words)
    assert plain
    idle = []
    for option in declared(options):
        flag = option.flag_names[-1]
        if option.flag and Scope.MANNER not in option.flag.scopes and flag[0] == "-" and flag != "--output":
            is_moot = flag in words or (flag, words[1]) in STATEMENTS
            if not is_moot and outcome(cli, tmp_path / "work", [*words, flag, *VALUES[flag].split()]) == plain:
                idle.append(flag)
    if words[0] == "compare" and words[1] != "results":  # it hands these to both models, so the two may change alike
        idle = set(idle) - {"--names", "--resize", "--nms-kind", "--agnostic", "--tile", "--tile-overlap"}
    assert not idle


@pytest.mark.parametrize(
    ("scope", "command"),
    [
        (Scope.PIXEL_LABELS, f"eval m.onnx {SAMPLES} --labelled-on stored"),
        (Scope.SOURCE_FILES, f"eval m.onnx small.onnx {SAMPLES} --cfg m.cfg"),
        (Scope.PYTORCH, f"eval m.onnx m.weights {SAMPLES} --weights-key ema"),
        (Scope.PYTHON_PROGRAM, f"example m.onnx -o app --language cpp --images {SCENE}"),
        (Scope.RANDOM_WEIGHTS, "verify m.onnx --weights m.weights --seed 3"),
        (Scope.OPEN_NMS, f"eval nms.onnx {SAMPLES} --iou 0.3"),
        (Scope.MODEL, "compare results other --agnostic"),
        (Scope.RUNNABLE_FILE, "convert m.weights -o x.weights --threshold 0.3"),
    ],
)
def test_a_refusal_says_where_the_option_applies(scope, command, models, cli, monkeypatch):
    monkeypatch.chdir(models)
    done = cli(*command.split())
    assert done.status == 2
    assert f"applies only to {scope.value}" in done.err


def test_an_option_applies_to_those_of_several_models_that_take_it(models, cli, monkeypatch):
    monkeypatch.chdir(models)
    assert cli("eval", "m.weights", "m.onnx", SAMPLES, "--anchors", "default", "--cfg", "m.cfg").status == 0
    assert cli("compare", "m.onnx", "m.weights", SCENE, "--anchors", "default").status == 0


def test_a_lower_threshold_than_the_built_in_one_is_refused(models):
    with pytest.raises(yoloconv.UsageError, match="threshold of 0.25 built in"):
        yoloconv.Detector(models / "nms.onnx", threshold=0.1)


def test_options_on_the_manner_of_a_run_stay_accepted(models, cli, tmp_path):
    manner = "--stride 2 --insecure --no-pictures --no-labels --font-size 9 --batch 4"
    assert cli("detect", models / "m.onnx", SCENE, "-o", tmp_path, *manner.split()).status == 0


def test_an_option_must_say_where_it_applies():
    with pytest.raises(TypeError, match="scope"):
        Flag("a new option")

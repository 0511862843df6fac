"""Each message names the real cause, and its advice works."""

import re

import onnx
import pytest

import yoloconv
from tests.support import (
    DEMO,
    FAULTS,
    SAMPLES,
    expects_warnings,
    files_in,
    python,
    records,
)

SCENE = SAMPLES / "scene-1.jpg"


DEEP = "[" * 5000 + "]" * 5000


def test_deep_brackets(cli, demo_exports, tmp_path):
    model = onnx.load(demo_exports[".onnx"])
    model.metadata_props[0].value = DEEP
    onnx.save(model, tmp_path / "described.onnx")
    del model.metadata_props[:]
    onnx.save(model, tmp_path / "flow.onnx")
    yoloconv.detect(DEMO, SCENE, tmp_path / "out")
    for name in ("coco.json", "flow.meta", "out/yoloconv-run.json"):
        (tmp_path / name).write_text(f'{{"a": {DEEP}}}')
    (tmp_path / "g.pbtxt").write_text("node { " + "a { " * 5000 + "}" * 5001)
    for name, command in {
        "coco.json": ("eval", DEMO, tmp_path / "coco.json"),
        "described.onnx": ("inspect", tmp_path / "described.onnx"),
        "flow.meta": ("detect", tmp_path / "flow.onnx", SCENE, "-o", tmp_path / "other"),
        "yoloconv-run.json": ("detect", DEMO, SCENE, "-o", tmp_path / "out", "--resume"),
        "g.pbtxt": ("inspect", tmp_path / "g.pbtxt"),
    }.items():
        status, _, err = cli(*command)
        assert status == 2 and name in err


@pytest.mark.parametrize("words", [["yolo"], ["yolo", "csv"], ["csv,yolo"]])
def test_sources_after_the_formats(words, cli, demo_exports, tmp_path):
    assert (
        cli(
            "detect", demo_exports[".tflite"], "--format", *words, SCENE, SAMPLES / "scene-2.jpg", "-o", tmp_path
        ).status
        == 0
    )
    assert len(records(tmp_path)) == 2 and "labels/scene-2.txt" in files_in(tmp_path)
    assert "--images takes all the words after it" in cli("convert", "--images", SCENE, DEMO).err


def test_an_output_that_is_named_like_a_file(cli, demo_exports, tmp_path):
    status, _, err = cli("detect", demo_exports[".tflite"], SCENE, "-o", tmp_path / "out.jpg")
    assert status == 2 and "-o takes a folder" in err and files_in(tmp_path) == []
    assert cli("detect", demo_exports[".tflite"], SCENE, "-o", f"{tmp_path}/out.jpg/").status == 0


@expects_warnings("Add --trained-with")
def test_advice_that_works(cli, tmp_path):
    err = cli("convert", DEMO, "--outputs", "nms", "--batch", 2, "-o", tmp_path / "m.tflite").err
    assert "ONNX" in err and "Keras" not in err
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "x.weights", trained_with="pytorch-yolov4", verify=False)
    exec(export.python, made := {})
    assert made["detector"].description.trained_with == "pytorch-yolov4"


FILES = FAULTS / "darknet"


def test_silu_is_explained_once_and_hides_nothing(cli):
    assert "--trained-with pytorch-yolov4 shows the other reading" in cli("inspect", FILES / "silu.cfg").err
    first, *others = cli("inspect", FILES / "many-silu.cfg").err.splitlines()
    assert "silu" in first and "The same holds for" in first and others and not any("silu'" in line for line in others)


@pytest.mark.parametrize(
    ("suffix", "kind"), [(".pb", "a TensorFlow graph"), (".tflite", "a TFLite"), (".onnx", "an ONNX")]
)
def test_an_export_in_place_of_a_darknet_file(suffix, kind, demo_exports, tmp_path, cli):
    model, cfg = demo_exports[suffix], DEMO.with_suffix(".cfg")
    for arguments in ((model, DEMO), (cfg, "--names", model)):
        outcome = cli("convert", *arguments, "-o", tmp_path / "m.tflite")
        assert outcome.status == 2 and f"m{suffix}: is {kind}" in outcome.err and outcome.err.count("\n") == 1


def test_a_checkpoints_graph(tmp_path, cli):
    summary = yoloconv.inspect(path := FAULTS / "graphs" / "checkpoint.meta")
    assert (summary.format, summary.details["frozen"], len(summary.inputs), len(summary.outputs)) == (
        "meta",
        False,
        1,
        1,
    )
    assert "import_meta_graph" in cli("inspect", path).out
    assert "Freeze it" in cli("detect", path, SAMPLES, "-o", tmp_path).err


@pytest.mark.parametrize(
    ("modules", "package", "commands"),
    [
        (
            "tensorflow",
            "tensorflow",
            [
                "convert|{weights}",
                "inspect|{other}",
                "optimize|{other}|-o|o.pb",
                "detect|{pb}|{scenes}",
                "verify|{pb}|--weights|{weights}",
            ],
        ),
        ("ai_edge_litert", "ai-edge-litert", ["convert|{weights}|-o|m.tflite"]),
        ("av", "av", ["detect|{weights}|{video}"]),
    ],
)
def test_a_missing_library_is_named(modules, package, commands, demo_exports, tmp_path):
    code = f"import sys, yoloconv.cli as c; sys.modules[{modules!r}] = None; sys.stderr = sys.stdout\n"
    code += "print([c.main(a.split('|')) for a in sys.argv[1:]])"
    paths = {
        "weights": DEMO,
        "pb": demo_exports[".pb"],
        "scenes": SAMPLES,
        "other": FAULTS / "graphs" / "ref-switch.pb",
    }
    video = FAULTS / "videos" / "intact" / "trimmed-90.mp4"
    printed = python(code, *(command.format(video=video, **paths) for command in commands), cwd=tmp_path)
    assert printed.count(f"Run `pip install {package}`") == len(commands) and str([2] * len(commands)) in printed
    assert not list(tmp_path.iterdir())


def test_one_picture_prints_its_boxes(cli, demo_exports, tmp_path):
    out = cli("detect", demo_exports[".tflite"], SCENE, "-o", tmp_path).out
    assert (
        len(re.findall(r"^  \w+ +[01]\.\d\d( +\d+){4}$", out, re.MULTILINE))
        == len(records(tmp_path)[0]["detections"])
        > 0
    )

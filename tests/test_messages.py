"""Files that only look wrong are taken, and a message names the real cause."""

import struct

import numpy as np
import pytest

import yoloconv
from tests.support import DEMO, FAULTS, SAMPLES, SUFFIXES, assert_matches_darknet, outputs_of, python
from yoloconv import YoloconvWarning
from yoloconv.darknet.loading import load_darknet

FILES = FAULTS / "darknet"


def assert_converts_like(golden, cfg, weights, folder):
    golden = np.load(FILES / golden)
    for export in yoloconv.convert(FILES / cfg, FILES / weights, [folder / f"m{suffix}" for suffix in SUFFIXES]):
        assert_matches_darknet(outputs_of(export.path, golden["image"])[0]["detections"], golden)


@pytest.mark.parametrize(("name", "length"), [("header20-version0", 20), ("header16-version02", 16)])
def test_a_header_of_the_other_length(name, length, tmp_path):
    with pytest.warns(YoloconvWarning, match=f"only one of {length} fits"):
        assert_converts_like("base.npz", "base.cfg", f"{name}.weights", tmp_path)


def test_four_bytes_lost_or_gained_at_the_end_are_not_taken_for_that(tmp_path):
    data = (FILES / "base.weights").read_bytes()
    for changed, message in (
        (data[:-4], "too short"),
        (struct.pack("<4i", 0, 1, 0, 7) + data[20:] + bytes(4), "too long"),
    ):
        (tmp_path / "m.weights").write_bytes(changed)
        with pytest.raises(yoloconv.WeightsError, match=message):
            load_darknet(FILES / "base.cfg", tmp_path / "m.weights")


def test_a_slightly_negative_variance(tmp_path):
    assert_converts_like("tiny-negative-variance.npz", "base.cfg", "tiny-negative-variance.weights", tmp_path)


def test_weights_that_overflow_on_a_lively_picture(tmp_path):
    assert_converts_like("overflow.npz", "overflow.cfg", "overflow.weights", tmp_path)
    result = yoloconv.verify(tmp_path / "m.onnx", FILES / "overflow.cfg", images=SAMPLES)
    assert result.passed and result.overflows > 0 and "only the finite values are compared" in str(result)


def test_silu_is_explained_once_and_hides_nothing(cli):
    assert "PyTorch trainers mean swish" in cli("inspect", FILES / "silu.cfg").err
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

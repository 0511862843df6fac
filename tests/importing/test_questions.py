"""What the files leave open stops the run, with commands that answer it."""

import shlex

import onnx
import pytest

import yoloconv
from tests.helpers.checkpoints import save_h5
from tests.support import DEMO, FAULTS, SAMPLES, expects_warnings
from yoloconv.importing.loader import import_model

FORK = FAULTS / "checkpoints/fork"


def commands_in(message):
    return [shlex.split(line)[1:] for line in message.splitlines() if line.lstrip().startswith("yoloconv ")]


@pytest.fixture
def checkpoint(tmp_path):
    return save_h5(import_model("yolov3-tiny", None, random_seed=0, size=64), tmp_path / "my model.h5")


@expects_warnings("COCO's names are assumed")
def test_a_checkpoint_without_anchors(checkpoint, cli, tmp_path):
    done = cli("convert", checkpoint, "--size", 64, "-o", tmp_path / "m.onnx")
    assert done.status == 2
    assert "Which anchors" in done.err
    assert not (tmp_path / "m.onnx").exists()
    (command,) = commands_in(done.err)
    assert "given: --anchors default" in cli(*command).out
    assert yoloconv.verify(tmp_path / "m.onnx", checkpoint).passed  # the export records the answer


def test_every_command_that_is_offered_works(cli, tmp_path):
    done = cli("convert", FORK / "model.cfg", FORK / "last.pth", "-o", tmp_path / "m.onnx")
    commands = commands_in(done.err)
    assert done.status == 2
    assert len(commands) > 1
    assert [cli(*command).status for command in commands] == [0] * len(commands)


@expects_warnings("COCO's names are assumed")
def test_one_message_asks_everything(tmp_path):
    (export,) = yoloconv.convert("yolov3-tiny", None, tmp_path / "a.onnx", random_weights=True, size=64, outputs="raw")
    model = onnx.load(export.path)
    del model.metadata_props[:]
    onnx.save(model, export.path)
    with pytest.raises(yoloconv.OpenQuestionError) as caught:
        yoloconv.convert(export.path, None, tmp_path / "b.onnx")
    assert {"anchors", "range"} <= {question.fact for question in caught.value.questions}


@pytest.mark.parametrize("white", [1, 255])
def test_images_settle_the_range_of_a_graph(white, facts, tmp_path):
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "a.onnx", outputs="raw", input_range=white, verify=False)
    model = onnx.load(export.path)
    del model.metadata_props[:]
    onnx.save(model, export.path)
    (back,) = yoloconv.convert(DEMO.with_suffix(".cfg"), export.path, tmp_path / "b.onnx", images=SAMPLES)
    fact = back.description.recipe.source_range
    assert (fact.value, fact.origin) == (white, "measured")
    assert f"takes its pixels as 0 to {white}" in facts()
    assert yoloconv.verify(back.path, DEMO).passed

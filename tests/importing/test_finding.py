"""The files that the user did not name."""

import struct

import numpy as np
import pytest

import yoloconv
from tests.support import CONV, DATA, NET, head, make_model, write_seeded_weights
from yoloconv import WeightsError, YoloconvWarning
from yoloconv.importing.loader import import_model


def blank_weights(path, size):
    with path.open("wb") as file:
        file.write(struct.pack("<3iQ", 0, 2, 0, 0))
        file.truncate(size)
    return path


def test_weights_alone_use_the_files_beside_them(tmp_path):
    _, weights = make_model(tmp_path)
    (tmp_path / "model.names").write_text("a\nb\nc\n")
    assert import_model(weights, None).names == ("a", "b", "c")
    assert import_model(weights.rename(tmp_path / "model_final.weights"), None).names == ("a", "b", "c")


def test_weights_alone_are_recognised_by_size(tmp_path):
    three_classes = 35434956 - 4 * 3 * 77 * (513 + 257)
    weights = blank_weights(tmp_path / "a.weights", three_classes)
    with pytest.raises(yoloconv.OpenQuestionError, match="It fits yolov3-tiny with classes=3"):
        yoloconv.Detector(weights)
    assert len(yoloconv.Detector(weights, cfg="yolov3-tiny").names) == 3
    with pytest.raises(WeightsError, match="fits no bundled architecture"):
        import_model(blank_weights(tmp_path / "b.weights", three_classes + 4), None)


def test_bundled_cfg_brings_the_coco_names(tmp_path):
    weights = write_seeded_weights(np.load(DATA / "stock" / "yolov4-tiny.npz"), tmp_path / "w.weights")
    with pytest.warns(YoloconvWarning, match="COCO's names are assumed"):
        names = import_model("yolov4-tiny", weights).names
    assert (len(names), names[0], names[16], names[79]) == (80, "person", "dog", "toothbrush")


def test_an_unasked_names_file_that_does_not_fit_is_dropped(tmp_path):
    files = make_model(tmp_path, NET + CONV + head(classes=2))
    (tmp_path / "model.names").write_text("a\nb\nc\n")
    with pytest.warns(YoloconvWarning, match="so it is left out"):
        assert import_model(*files).names == ("class_0", "class_1")

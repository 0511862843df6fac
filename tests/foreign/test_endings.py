"""Other tools' exports are read rightly, or refused."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import yoloconv
from tests.helpers.endings import End, raw_export, with_ending
from tests.support import (
    CONV,
    DEMO,
    FAULTS,
    NET,
    SAMPLES,
    SHARED,
    examples,
    head,
    make_model,
    needs_shared,
    records,
    trained,
)

CFG, SCENE, EXAMPLES = DEMO.with_suffix(".cfg"), SAMPLES / "scene-1.jpg", FAULTS / "endings"
ENDS = [
    End("scores", "cells"),
    End("centres", "nchw"),
    End("placed", "anchors", fractions=True),
    End(layout="cells"),
    End(corners=True, fractions=True, y_first=True, scores="multiplied"),
    End(layout="each", anchors_first=True, reverse=True),
    End(layout="apart", scores="final", corners=True, fractions=True),
    End(layout="unbatched", scores="final", anchors_first=True),
    End(layout="filtered", scores="final", corners=True, fractions=True, y_first=True),
    End(layout="filtered"),
    End(layout="objects", scores="final", corners=True, fractions=True),
    End(layout="indices", scores="final", corners=True, y_first=True),
]


def assert_same_objects(found, wanted):
    tables = [np.column_stack([x.class_ids, x.scores * 100, x.boxes_xyxy]) for x in (found, wanted)]
    assert len(found) == len(wanted) > 0
    assert np.abs(tables[0][:, None] - tables[1]).max(axis=2).min(axis=0).max() < 0.1


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    return raw_export((CFG, DEMO), tmp_path_factory.mktemp("raw") / "m.onnx", size=(320, 256))


@pytest.mark.parametrize("end", ENDS, ids=str)
def test_each_ending_on_a_trained_model(end, raw, facts, tmp_path):
    path, wanted = with_ending(raw, end, tmp_path / "m.onnx"), yoloconv.Detector(raw.path)(SCENE)
    anchors = sorted((pair for own in raw.description.heads for pair in own.anchors_wh), key=np.prod)
    for options in ({"cfg": CFG}, {"anchors": anchors} if end.stage != "decoded" else {}):
        assert_same_objects(yoloconv.Detector(path, resize="stretch", **options)(SCENE), wanted)
        assert "takes RGB from 0 to 1" in facts()
    result = yoloconv.verify(path, CFG, DEMO, images=SCENE if end.layout == "filtered" else None)  # thousands of rows
    assert result.passed, result
    assert ("weaker check" in str(result)) == (end.layout in ("filtered", "objects", "indices")), result


@needs_shared
@pytest.mark.sweep
@pytest.mark.parametrize("end", ENDS, ids=str)
def test_each_ending_on_photographs(end, cli, tmp_path):
    weights, photo = trained("yolov4-tiny"), SHARED / "photos/dog.jpg"
    path = with_ending(raw_export((weights, None), tmp_path / "raw.onnx"), end, tmp_path / "m.onnx")
    plain = "--nms-kind", "default"
    theirs = "--cfg", weights.with_suffix(".cfg"), *(() if end.layout == "objects" else plain)
    for model, more in ((path, theirs), (weights, plain)):
        assert cli("detect", model, photo, "-o", tmp_path / model.stem, *more).status == 0
    found, wanted = (
        [[x["score"], *x["box"]] for x in records(tmp_path / m.stem)[0]["detections"]] for m in (path, weights)
    )
    np.testing.assert_allclose(found, wanted, atol=0.05)
    assert yoloconv.verify(path, None, weights, images=photo).passed


@pytest.mark.parametrize("name", [path.name for path in sorted(EXAMPLES.glob("*.onnx"))])
def test_files_that_others_wrote(name):
    assert yoloconv.verify(EXAMPLES / name, EXAMPLES / "m.cfg", EXAMPLES / "m.weights").passed
    found = yoloconv.Detector(EXAMPLES / name, cfg=EXAMPLES / "m.cfg", threshold=0.01, input_range=1)(
        EXAMPLES / "p.png"
    )
    wanted = yoloconv.Detector(EXAMPLES / "m.weights", threshold=0.01)(EXAMPLES / "p.png")
    if name == "suppression-inside.onnx":  # it has a threshold of its own
        found = found[:1]
        wanted = wanted[: len(found)]
    assert_same_objects(found[:5], wanted[:5])


def test_the_logits_of_a_new_coords_model():
    files = EXAMPLES / "new_coords.cfg", EXAMPLES / "m.weights"
    assert yoloconv.verify(EXAMPLES / "raw.onnx", *files).passed
    found = yoloconv.Detector(EXAMPLES / "raw.onnx", cfg=files[0], threshold=0.01, input_range=1)(EXAMPLES / "p.png")
    assert_same_objects(found, yoloconv.Detector(files[1], cfg=files[0], threshold=0.01)(EXAMPLES / "p.png"))


def test_what_is_missing_or_absurd_is_said(raw, cli, tmp_path):
    path = with_ending(raw, End("raw", "nchw"), tmp_path / "m.onnx")
    assert "Which anchors was it trained with?" in cli("detect", path, SCENE, "-o", tmp_path / "out").err
    eager = make_model(tmp_path, NET + CONV + head(), lambda weights: weights[1]["bias"].reshape(2, 8)[:, 4:].fill(5))
    noisy = cli(
        "detect",
        with_ending(raw_export(eager, tmp_path / "e.onnx"), End(), path),
        SCENE,
        "-o",
        tmp_path / "out",
        "--cfg",
        eager[0],
        "--input-range",
        1,
    )
    assert "most of its boxes score above" in noisy.err
    whole_bytes = yoloconv.convert(DEMO, None, tmp_path / "b.onnx", outputs="raw", verify=False)[0]
    found = yoloconv.Detector(with_ending(whole_bytes, End(), tmp_path / "m.onnx"))(SCENE)
    assert_same_objects(found, yoloconv.Detector(DEMO)(SCENE))


@pytest.mark.parametrize("end", [End(layout="objects", scores="final"), End()], ids=str)
def test_other_weights_are_named_and_no_cause_is_made_up(end, tmp_path):
    text = NET + CONV + CONV + head()
    files, other = (
        make_model(tmp_path, text),
        make_model(tmp_path, text, lambda w: w[1].update(kernel=w[1]["kernel"][::-1]), "other"),
    )
    path = with_ending(raw_export(files, tmp_path / "raw.onnx"), end, tmp_path / "m.onnx")
    assert (
        "other weights than those given: 1 of its 3 kernels differ, from layer 1"
        in yoloconv.verify(path, *other).failure
    )
    shifted = make_model(tmp_path, text, lambda w: w[0]["bias"].__iadd__(1), "shifted")
    result = yoloconv.verify(path, *shifted)
    assert not result.passed
    assert result.layer is None
    assert "anchors" not in result.failure


LAYOUTS = ("rows", "cells", "anchors", "nchw", "each", "apart", "unbatched", "filtered", "objects", "indices")


@examples(12)
@given(data=st.data())
def test_no_reading_is_wrong_without_a_refusal(data, raw, tmp_path_factory):
    layout = data.draw(st.sampled_from(LAYOUTS))
    is_map, is_list = layout in LAYOUTS[1:4], layout in ("rows", "each", "filtered")
    stages = ["decoded", *["raw", "scores", "centres", "placed"] * (is_map or layout in ("rows", "each"))]
    scores = ["separate", "multiplied"] * (is_map or is_list) + ["final"] * (not is_map)
    flags = [data.draw(st.booleans()) for _ in range(5)]
    flags[2] |= layout == "indices"  # that input is the height and then the width
    end = End(data.draw(st.sampled_from(stages)), layout, *flags[:3], data.draw(st.sampled_from(scores)), *flags[3:])
    path = with_ending(raw, end, tmp_path_factory.mktemp("end") / "m.onnx")
    anchors = sorted((pair for own in raw.description.heads for pair in own.anchors_wh), key=np.prod)
    options = data.draw(st.sampled_from([{"cfg": CFG}, {"anchors": anchors}]))
    if end.stage == "decoded" and "anchors" in options:  # it has them built in
        options = {}
    try:
        with warnings.catch_warnings(action="ignore"):
            detector = yoloconv.Detector(path, resize="stretch", **options)
    except yoloconv.ModelError as error:
        assert "do not tell how to read it" in str(error)
        assert "cfg" not in options or end.stage != "decoded"
    else:
        assert_same_objects(detector(SCENE), yoloconv.Detector(raw.path)(SCENE))

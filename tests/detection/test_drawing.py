import os
import sys

import cv2
import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen

import yoloconv
from tests.support import SAMPLES, python
from yoloconv.detection.drawing import class_colour

DRAW = """
import sys, numpy as np, yoloconv
def drawn(name):
    found = yoloconv.Detections(np.array([[.5, .5, .5, .5]]), np.array([.9]), np.array([1]), (400, 400), ("x", name))
    return yoloconv.draw(np.zeros((400, 400, 3), np.uint8), found)
np.savez(sys.argv[1], *map(drawn, sys.argv[2:]))
"""


@pytest.mark.parametrize("name", ["star", "звезда", "星", "a\nb\x00" * 99, ""])
def test_drawing(name):
    found = yoloconv.Detections(
        np.array([[0.5, 0.5, 0.5, 0.5]]), np.array([0.9]), np.array([1]), (200, 100), ("x", name)
    )
    image = np.zeros((100, 200, 3), np.uint8)
    drawn = yoloconv.draw(image, found)
    assert tuple(drawn[50, 50]) == tuple(drawn[75, 100]) == class_colour(1)
    assert not drawn[50, 100].any()
    assert not image.any()
    assert len(np.unique(drawn[10:24].reshape(-1, 3), axis=0)) > 10  # lettering above the box
    assert yoloconv.draw(image[:3, :3], found[:0]).shape == (3, 3, 3)


@pytest.mark.parametrize(("width", "height"), [(100, 48), (800, 400), (416, 416)])
def test_boxes_follow_a_resized_copy_of_their_image(width, height):
    found = yoloconv.Detections(np.array([[0.5, 0.5, 0.5, 0.5]]), np.array([0.9]), np.array([0]), (200, 100), ("x",))
    drawn = yoloconv.draw(np.zeros((height, width, 3), np.uint8), found, labels=False, line_width=1)
    ys, xs = np.nonzero(drawn.any(axis=2))
    assert (xs.min(), ys.min(), xs.max(), ys.max()) == (width / 4, height / 4, width * 3 / 4, height * 3 / 4)


def write_font(path, widths):
    """A font in which each letter is a solid block of its own width."""
    names, glyphs = {letter: f"u{ord(letter):X}" for letter in widths}, {".notdef": TTGlyphPen(None).glyph()}
    for letter, width in widths.items():
        pen = TTGlyphPen(None)
        pen.moveTo((0, 0))
        for corner in ((0, 700), (width, 700), (width, 0)):
            pen.lineTo(corner)
        pen.closePath()
        glyphs[names[letter]] = pen.glyph()
    font = FontBuilder(1000)
    font.setupGlyphOrder(list(glyphs))
    font.setupCharacterMap({ord(letter): name for letter, name in names.items()})
    font.setupGlyf(glyphs)
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "Blocks", "styleName": "Regular"})
    font.setupPost()
    font.save(path)


@pytest.mark.skipif(sys.platform != "linux", reason="only on Linux does the environment say where fonts are")
def test_other_scripts_are_lettered_by_a_font_that_has_them(tmp_path, monkeypatch):
    (tmp_path / "fonts").mkdir()
    write_font(tmp_path / "fonts" / "DejaVuSans.ttf", {"я": 300})
    write_font(tmp_path / "fonts" / "NotoSans-Regular.ttf", {"星": 900})
    for variable in ("XDG_DATA_HOME", "XDG_DATA_DIRS"):
        monkeypatch.setenv(variable, os.fspath(tmp_path))
    python(DRAW, tmp_path / "out.npz", "я", "星", "ש", "class 1")
    narrow, wide, unspelt, numbered = np.load(tmp_path / "out.npz").values()
    np.testing.assert_array_equal(unspelt, numbered)
    assert not np.array_equal(narrow, numbered)
    assert not np.array_equal(wide, numbered)
    assert wide.astype(int).sum() < narrow.astype(int).sum()  # the same label, with more black ink


def crowd(count, side, size_wh=(3840, 2160)):
    random = np.random.default_rng(0)
    boxes = np.hstack([random.uniform(0.05, 0.95, (count, 2)), np.tile(side / np.array(size_wh), (count, 1))])
    scores = np.linspace(0.9, 0.3, count, dtype=np.float32)
    return yoloconv.Detections(boxes, scores, np.arange(count) % 2, size_wh, ("person", "traffic light"))


def label_area(found, **style):
    black = np.zeros((*found.image_wh[::-1], 3), np.uint8)
    return (yoloconv.draw(black, found, **style) != yoloconv.draw(black, found, labels=False)).any(axis=2).mean()


def test_labels_leave_a_crowded_image_visible():
    assert 0.04 < label_area(crowd(3000, 40)) < 0.09


def test_labels_go_by_their_boxes_and_by_the_options():
    small, large = label_area(crowd(1, 40)), label_area(crowd(1, 400))
    assert large > 10 * small > 0
    assert label_area(crowd(1, 400), scores=False) < 0.7 * large
    assert label_area(crowd(1, 40), font_size=60) > 10 * small


def test_labels_on_one_box_do_not_bury_each_other():
    one = crowd(1, 400)
    three = yoloconv.Detections(
        *(np.repeat(a, 3, 0) for a in (one.relative_boxes, one.scores, one.class_ids)), one.image_wh, one.class_names
    )
    assert label_area(three) == pytest.approx(3 * label_area(one), rel=0.1)


def test_the_options_reach_the_images(cli, demo_exports, demo_detector, tmp_path):
    cv2.imwrite(str(scene := tmp_path / "scene.png"), cv2.imread(str(SAMPLES / "scene-1.jpg")))
    write_font(font := tmp_path / "blocks.ttf", dict.fromkeys("abcdefghijklmnopqrstuvwxyz", 800))
    run, seen = ("detect", demo_exports[".tflite"], scene, "-o", tmp_path / "out"), set()
    for options, style in (
        ([], {}),
        (["--no-labels"], {"labels": False}),
        (["--no-scores"], {"scores": False}),
        (["--line-width", 7], {"line_width": 7}),
        (["--font", font], {"font": font}),
        (["--font-size", 30], {"font_size": 30}),
    ):
        assert cli(*run, *options).status == 0
        written = cv2.imread(str(tmp_path / "out/pictures/scene.png"))[..., ::-1]
        np.testing.assert_array_equal(written, yoloconv.draw(scene, demo_detector(scene), **style))
        seen.add(written.tobytes())
    assert len(seen) == 6
    assert "cannot be read as a font" in cli(*run, "--font", scene).err

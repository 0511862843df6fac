"""Heads are decoded as Darknet does. Other converters have failed in each of these ways."""

import numpy as np
import pytest

import yoloconv
from tests.support import CONV, NET, head, rows_of
from yoloconv.darknet.layers import Shape
from yoloconv.reference.synthetic import builtin_image

IMAGE = builtin_image(Shape(3, 32, 48))


def zero_everything(weights):
    for blocks in weights:
        for name in {"kernel", "bias", "mean"}.intersection(blocks):
            blocks[name][:] = 0


@pytest.mark.parametrize("classes", [1, 3])
def test_classes_come_from_the_cfg(classes, tmp_path):
    assert rows_of(tmp_path, NET + CONV + head(classes), IMAGE).shape == (768, 5 + classes)
    with pytest.raises(yoloconv.NamesError, match=f"has 80 names, but the model has {classes} class"):
        yoloconv.convert(tmp_path / "model.cfg", None, tmp_path / "m.pb", names="coco")


@pytest.mark.parametrize(
    ("mask", "sizes"), [("0,1,2", [[10, 14], [23, 27], [37, 58]]), ("1,2,3", [[23, 27], [37, 58], [81, 82]])]
)
def test_mask_picks_the_anchors(mask, sizes, tmp_path):
    rows = rows_of(tmp_path, NET + CONV + head(1, "10,14, 23,27, 37,58, 81,82", mask), IMAGE, zero_everything, ".pb")
    np.testing.assert_allclose(rows[:3, 2:4], sizes)


def test_custom_anchors(tmp_path):
    np.testing.assert_allclose(
        rows_of(tmp_path, NET + CONV + head(1, "7,90, 90,7"), IMAGE, zero_everything)[:2, 2:4], [[7, 90], [90, 7]]
    )


@pytest.mark.parametrize("order", [[2], [0, 1, 2], [2, 1, 0], [0, 1, 2, 3], [3, 2, 1, 0]])
def test_any_number_of_heads_in_any_order(order, tmp_path):
    heads = "".join(f"[route]\nlayers={layer}\n" + head(1, "1,1, 2,2, 3,3, 4,4", str(layer)) for layer in order)
    rows = rows_of(tmp_path, NET + CONV * 4 + heads, IMAGE, zero_everything, ".pb")
    assert rows[:, 2].tolist() == [layer + 1 for layer in order for _ in range(384 // 4**layer)]


def test_new_coords(tmp_path):
    def three_quarters(weights):
        weights[1]["kernel"][:], weights[1]["bias"][:] = 0, np.log(3)

    text = NET + CONV + head(1, "4,8", "0", "new_coords=1\nscale_x_y=2\n").replace("linear", "logistic")
    np.testing.assert_allclose(
        rows_of(tmp_path, text, IMAGE, three_quarters, ".pb")[1], [4, 2, 9, 18, 0.75, 0.75], atol=1e-5
    )

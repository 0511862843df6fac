"""Fitting an image to a network."""

import re

import numpy as np
import pytest
from PIL import Image

from tests.support import python
from yoloconv.darknet.layers import Shape
from yoloconv.images.resize import fit


def slow_resize(image, width, height):
    """Darknet's rule, one sample at a time."""
    rows, columns = image.shape[:2]
    part, out = np.zeros((rows, width, 3)), np.zeros((height, width, 3))
    for x in range(width):
        cell, fraction = divmod(np.float32(x) * (np.float32(columns - 1) / np.float32(width - 1)), 1)
        last = x == width - 1 or columns == 1
        part[:, x] = image[:, -1] if last else (1 - fraction) * image[:, int(cell)] + fraction * image[:, int(cell) + 1]
    for y in range(height):
        cell, fraction = divmod(np.float32(y) * (np.float32(rows - 1) / np.float32(height - 1)), 1)
        out[y] = (1 - fraction) * part[int(cell)] + (
            0 if y == height - 1 or rows == 1 else fraction * part[int(cell) + 1]
        )
    return out


@pytest.mark.parametrize("size_hw", [(480, 640), (448, 31), (1, 1), (7, 900), (416, 100), (2, 40_000)])
def test_resize_follows_darknet(size_hw):
    image = np.random.default_rng(0).integers(100, 256, (*size_hw, 3), np.uint8)
    resized, _ = fit(image, Shape(3, 416, 96), "stretch")
    np.testing.assert_allclose(resized, slow_resize(image, 96, 416), atol=1e-3)
    assert (resized[-1].max() < 1) == (size_hw[0] == 448)  # Darknet's almost black last row


def test_letterbox_and_crop():
    image = np.random.default_rng(0).integers(0, 256, (30, 70, 3), np.uint8)
    boxed, placement = fit(image, Shape(3, 32, 32), "letterbox")
    np.testing.assert_allclose(boxed[9:22], slow_resize(image, 32, 13), atol=1e-3)
    assert (boxed[:9] == 127.5).all()
    assert (boxed[22:] == 127.5).all()
    np.testing.assert_allclose(placement.to_fractions(np.array([[16, 16, 32, 13]])), [[0.5, 0.5, 1, 1]])
    np.testing.assert_allclose(fit(image, Shape(3, 32, 32), "crop")[0], slow_resize(image, 74, 32)[:, 21:53], atol=1e-3)


@pytest.mark.parametrize("size_hw", [(90, 50), (50, 90)])
def test_a_crop_is_the_middle_of_the_resized_image(size_hw):
    image = np.random.default_rng(0).integers(0, 256, (*size_hw, 3), np.uint8)
    if size_hw[0] > size_hw[1]:
        expected = slow_resize(image, 40, 72)[16:56]
    else:
        expected = slow_resize(image, 72, 40)[:, 16:56]
    np.testing.assert_allclose(fit(image, Shape(3, 40, 40), "crop")[0], expected, atol=1e-3)


def test_a_very_wide_image_takes_little_memory(demo_exports, tmp_path):
    Image.new("RGB", (3_000_000, 1)).save(tmp_path / "wide.png")
    code = "import sys, yoloconv; yoloconv.Detector(sys.argv[1])(sys.argv[2]); print(open('/proc/self/status').read())"
    assert int(re.search(r"VmHWM:\s*(\d+)", python(code, demo_exports[".tflite"], tmp_path / "wide.png"))[1]) < 400_000


def test_wide_images_are_resized_like_any_other():
    ramp = np.tile(np.linspace(0, 255, 4000, dtype=np.float32)[None, :, None], (8, 1, 3))
    np.testing.assert_allclose(fit(ramp, Shape(3, 8, 18), "stretch")[0][0, :, 1], np.arange(18) * 15, atol=0.01)

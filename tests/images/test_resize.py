"""Fitting an image to a network."""

import re

import numpy as np
from PIL import Image

from tests.support import python


def test_a_very_wide_image_takes_little_memory(demo_exports, tmp_path):
    Image.new("RGB", (3_000_000, 1)).save(tmp_path / "wide.png")
    code = "import sys, yoloconv; yoloconv.Detector(sys.argv[1])(sys.argv[2]); print(open('/proc/self/status').read())"
    assert int(re.search(r"VmHWM:\s*(\d+)", python(code, demo_exports[".tflite"], tmp_path / "wide.png"))[1]) < 400_000


def test_wide_images_are_resized_like_any_other():
    from yoloconv.darknet.layers import Shape
    from yoloconv.images.resize import fit

    ramp = np.tile(np.linspace(0, 255, 4000, dtype=np.float32)[None, :, None], (8, 1, 3))
    np.testing.assert_allclose(fit(ramp, Shape(3, 8, 18), "stretch")[0][0, :, 1], np.arange(18) * 15, atol=0.01)

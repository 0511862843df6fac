"""Images as cameras save them."""

import cv2
import numpy as np
import pytest
from PIL import Image

import yoloconv
from tests.support import FAULTS, SAMPLES
from yoloconv.images.image_files import read_image

IMAGES = FAULTS / "pictures"
SCENE = SAMPLES / "scene-1.jpg"


@pytest.mark.parametrize(
    "name", ["exif-junk.png", "exif-resolution-as-text.jpg", "exif-unit-as-text.jpg", "no-end-marker.jpg"]
)
def test_odd_images_give_opencvs_pixels(name):
    np.testing.assert_array_equal(read_image(IMAGES / name), cv2.imread(str(IMAGES / name))[..., ::-1])


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation(orientation, suffix, tmp_path):
    if suffix == ".webp" and cv2.__version__.startswith("4.10."):
        pytest.skip("OpenCV 4.10 does not turn a WebP, as later ones do")
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(read_image(SCENE)[:64, :96]).save(path := tmp_path / f"a{suffix}", exif=exif)
    np.testing.assert_array_equal(
        read_image(path), cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
    )


def test_a_rotated_gray_tiff_is_upright():
    data = np.fromfile(IMAGES / "gray-rotated.tif", np.uint8)
    found = read_image(IMAGES / "gray-rotated.tif")
    assert found.shape == (208, 160, 3)
    np.testing.assert_array_equal(found, cv2.imdecode(data, cv2.IMREAD_COLOR))


@pytest.mark.parametrize("lost", [30, 3000])
def test_a_jpeg_that_lost_more_than_its_end_marker_is_damaged(lost, tmp_path):
    (tmp_path / "a.jpg").write_bytes(SCENE.read_bytes()[:-lost])
    with pytest.raises(yoloconv.ImageError, match="damaged"):
        read_image(tmp_path / "a.jpg")


def test_what_is_not_seen_is_said(tmp_path):
    cv2.imwrite(str(tmp_path / "colour.png"), read_image(SCENE).astype(np.uint16) * 4)
    for path, warning in (
        (IMAGES / "twelve-bit.png", "(?s)16-bit pixels that use little of their range.*Scale its values"),
        (tmp_path / "colour.png", "16-bit pixels"),
        (IMAGES / "three-pages.tif", "has 3 pages or frames, and only the first"),
    ):
        with pytest.warns(yoloconv.YoloconvWarning, match=warning):
            read_image(path)

"""The one way in which jobs are given images."""

import itertools
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import yoloconv
from tests.support import DEMO, FAULTS, SAMPLES, copies
from yoloconv.images.image_set import ImageSet

SHAPE = 3, 96, 96
NAMES = DEMO.with_suffix(".names").read_text().split()


def test_a_generator_can_be_counted_sampled_and_read_again():
    images = ImageSet.of(SAMPLES.glob("*.jpg"))
    for _ in range(2):
        assert images.count == len(list(images.inputs(SHAPE, "stretch"))) == 8
        assert sum(len(sample.label_classes) for sample in images.samples(SHAPE, "stretch", NAMES)) == 39


def test_convert_gives_a_generator_the_same_checks_as_a_list(tmp_path):
    paths = sorted(SAMPLES.glob("*.jpg"))[:2]
    results = [yoloconv.convert(DEMO, None, tmp_path / "m.onnx", images=given)[0] for given in (paths, iter(paths))]
    assert results[0].verification.grounds == results[1].verification.grounds
    assert "were not checked" not in str(results[1].verification)


def test_an_endless_supply_of_arrays_is_cut_off():
    images = ImageSet.of(itertools.repeat(np.zeros((8, 8, 3), np.uint8)))
    assert len(list(images)) == 256


def test_all_images_must_be_readable_but_a_sample_skips(tmp_path):
    copies(tmp_path, "a.jpg", "c.jpg")
    (tmp_path / "b.jpg").write_text("junk")
    images = ImageSet.of(tmp_path)
    assert len(list(images)) == len(list(images.samples(SHAPE, "stretch", NAMES))) == 2
    with pytest.raises(yoloconv.ImageError, match="b.jpg"):
        list(images.inputs(SHAPE, "stretch"))


def test_an_empty_list_is_not_the_same_as_no_images():
    assert ImageSet.of(None).paths == []
    with pytest.raises(yoloconv.UsageError, match="no images were given"):
        _ = ImageSet.of([]).paths


def test_some_images_takes_a_video():
    assert len(list(yoloconv.some_pictures(FAULTS / "videos/intact/trimmed-90.mp4"))) == 4


@pytest.mark.parametrize("name", ["data.yaml", "coco.json", "labels.csv"])
def test_images_takes_a_data_sets_file_as_eval_does(name, tmp_path, demo_exports):
    copies(tmp_path, "val/a.jpg", "val/b.jpg", "train/c.jpg")
    shutil.copy(SAMPLES / "scene-1.txt", tmp_path / "val/a.txt")
    (tmp_path / "data.yaml").write_text("train: train\nval: val\n")
    width, height = Image.open(tmp_path / "val/a.jpg").size
    listed = [
        {"id": n, "file_name": f"val/{stem}.jpg", "width": width, "height": height} for n, stem in enumerate("ab")
    ]
    objects = [{"image_id": 0, "category_id": 1, "bbox": [10, 10, 50, 50]}]
    coco = {"images": listed, "annotations": objects, "categories": [{"id": 1, "name": "star"}]}
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    rows = "".join(f"val/{stem}.jpg,star,10,10,60,60\n" for stem in "ab")
    (tmp_path / "labels.csv").write_text(f"filename,class,xmin,ymin,xmax,ymax\n{rows}")
    assert ImageSet.of(tmp_path / name).paths == [tmp_path / "val/a.jpg", tmp_path / "val/b.jpg"]
    assert yoloconv.verify(demo_exports[".onnx"], weights=DEMO, images=tmp_path / name).images == 2

"""Labels that can be read in two ways, or in none."""

import json
import re
import shutil

import pytest
from PIL import Image

import yoloconv
from tests.support import SAMPLES, SHARED, copies, needs_shared
from yoloconv.images.datasets.classes import match_classes
from yoloconv.images.datasets.loader import read_dataset

HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax\n"


def boxes_of(images, labels=None, **options):
    return [[truth.box_xywh for truth in own] for own in read_dataset(images, labels, 6, **options).truths]


def labelled(folder, *rows, orientation=1):
    """An image that is stored as 200x100."""
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", (200, 100)).save(folder / "a.jpg", exif=exif)
    (folder / "labels.csv").write_text(HEADER + "\n".join(rows))
    return folder


@needs_shared
@pytest.mark.parametrize("name", ["csv", "cvat", "cvat/obj.data", "labelme", "odd-exif", "pose", "studio"])
def test_sets_that_others_wrote(name, demo_exports, cli):
    done = cli("eval", demo_exports[".tflite"], SHARED / "faults/labels" / name, "--json")
    assert json.loads(done.out)["map50"] > 0.99
    assert "warning" not in done.err
    assert re.search("Images: .* Labels: .*(Class names: from|no class names)", done.err)


def test_it_says_when_numbers_are_taken_as_the_models(demo_detector, facts):
    yoloconv.evaluate(demo_detector, SAMPLES)
    assert "no class names, so its class numbers are taken as the model's" in facts()


@pytest.mark.parametrize(
    ("box", "wanted"), [("0,100,50,200", (0, 0.5, 0.5, 0.5)), ("100,0,200,50", (0.5, 0.5, 0.5, 0.5))]
)
def test_the_boxes_show_whether_they_are_upright(box, wanted, tmp_path):
    assert boxes_of(labelled(tmp_path, f"a.jpg,200,100,star,{box}", orientation=6)) == [[wanted]]


def test_where_they_cannot_it_is_asked(tmp_path):
    labelled(tmp_path, "a.jpg,200,100,star,0,0,50,50", orientation=6)
    with pytest.raises(yoloconv.LabelError, match="Add --labelled-on upright"):
        boxes_of(tmp_path)
    assert boxes_of(tmp_path, labelled_on="upright") == [[(0, 0, 0.5, 0.25)]]
    assert boxes_of(tmp_path, labelled_on="stored") == [[(0.5, 0, 0.5, 0.25)]]


def test_an_unknown_orientation_is_upright(tmp_path):
    assert boxes_of(labelled(tmp_path, "a.jpg,200,100,star,0,0,50,50", orientation=9)) == [[(0, 0, 0.25, 0.5)]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.jpg,200,100,star,300,200,400,300", "labels.csv:2: the box .* lies outside its image of 200x100"),
        ("a.jpg,200,100,star,0.1,0.1,0.5,0.5", "not in fractions"),
        ("a.jpg,200,100,star,50,0,40,50", "labels.csv:2 .*not the left, top"),
        ("a.jpg,200,100,star,0,0,50", "labels.csv:2 "),
        ("a.jpg,200,100,star,0,5,0,5,50,5,50,5", "labels.csv:2 .*more cells"),
    ],
)
def test_a_bad_row_is_named(row, message, tmp_path):
    with pytest.raises(yoloconv.LabelError, match=message):
        boxes_of(labelled(tmp_path, row))


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    text = "My labels;;\r\n\r\nClass;X min;Y min;X max;Y max;File name\r\nstar;0;0;50,0;50;a.jpg\r\n;;;;;\r\n"
    (labelled(tmp_path) / "labels.csv").write_text(text, "utf-16")
    assert boxes_of(tmp_path) == [[(0, 0, 0.25, 0.5)]]


def test_an_image_under_two_spellings_counts_once_and_images_counts(tmp_path):
    labels = labelled(tmp_path) / "annotations.txt"
    copies(tmp_path, "other/b.jpg")
    labels.write_text("a.jpg 0,0,50,50,0\n./a.jpg 50,0,100,50,1\nother/b.jpg 0,0,9,9,0")
    assert list(map(len, boxes_of(labels))) == [2, 1]
    with pytest.warns(yoloconv.YoloconvWarning, match="only 1 images are both"):
        assert list(map(len, boxes_of(tmp_path / "other", labels))) == [1]
    with pytest.raises(yoloconv.UsageError, match="no such file"):
        boxes_of(tmp_path / "nowhere", labels)


def test_two_candidates_are_not_chosen_between(tmp_path):
    shutil.copy(labelled(tmp_path, "a.jpg,200,100,star,0,0,50,50") / "labels.csv", tmp_path / "copy.csv")
    with pytest.raises(yoloconv.LabelError, match="Choose one with --labels"):
        boxes_of(tmp_path)
    for name in "ab":
        (tmp_path / f"{name}.names").write_text(name)
    with pytest.raises(yoloconv.LabelError, match="a.names or in b.names"):
        boxes_of(tmp_path, tmp_path / "labels.csv")


def test_names_without_an_order_are_not_paired_with_numbers(tmp_path):
    dataset = read_dataset(labelled(tmp_path, "a.jpg,,,b,0,0,50,50", "a.jpg,,,a,0,0,9,9"), None, 2)
    with pytest.raises(yoloconv.LabelError, match="--names"):
        match_classes(dataset, ["class_0", "class_1"])


def test_labelmes_other_shapes(tmp_path, facts):
    shapes = {"circle": [[50, 50], [50, 75]], "polygon": [[0, 0], [100, 10], [20, 50]], "point": [[1, 1]]}
    listed = [{"label": "a", "shape_type": kind, "points": points} for kind, points in shapes.items()]
    (labelled(tmp_path) / "a.json").write_text(json.dumps({"shapes": listed}))
    assert boxes_of(tmp_path) == [[(0.125, 0.25, 0.25, 0.5), (0, 0, 0.5, 0.5)]]
    assert "points or lines" in facts()


def test_spellings_of_one_class_are_one_class(tmp_path):
    rows = (f"a.jpg,,,{name},0,0,50,{50 + n}" for n, name in enumerate(["star", "STAR", "star.", "ｓｔａｒ"]))
    assert len(read_dataset(labelled(tmp_path, *rows), None, 1).names) == 1

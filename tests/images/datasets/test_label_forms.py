"""One set of labels, in each form that people keep them in and with the classes in another order."""

import json
import shutil
import time
import warnings

import numpy as np
import pytest
from PIL import Image

import yoloconv
from tests.support import DEMO, FAULTS, SAMPLES, SHARED, needs_shared, trained
from yoloconv.images.datasets import labelme
from yoloconv.images.datasets.loader import read_dataset

SPELLINGS = {"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch", "tvmonitor": "tv"}


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


class Forms:
    """Each method writes one form under `root`, and returns what its user would give to `eval`."""

    def __init__(self, root, images, labels, names):
        self.root, self.images = root, []
        self.names = [SPELLINGS.get(name, name).title() for name in reversed(names)]
        for path in sorted(images.glob("*.jpg")):
            text = file.read_text() if (file := labels / f"{path.stem}.txt").exists() else ""
            rows, size = np.array(text.split(), float).reshape(-1, 5), Image.open(path).size
            boxes = np.hstack([rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2]) * np.tile(size, 2)
            self.images.append(
                (path, size, [(len(names) - 1 - int(n), b.tolist()) for n, b in zip(rows[:, 0], boxes, strict=True)])
            )

    def _copy(self, folder, decoy=None):
        (self.root / folder).mkdir(parents=True)
        for path, *_ in self.images:
            shutil.copy(path, self.root / folder)
        if decoy:  # an unlabelled training image would lower the score
            (self.root / decoy).mkdir(parents=True, exist_ok=True)
            shutil.copy(self.images[0][0], self.root / decoy / "training.jpg")
        return self.root / folder

    def _yolo(self, folder, line=lambda x0, y0, x1, y1: ((x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0)):
        for path, size, objects in self.images:
            lines = (f"{n} {' '.join(map(str, line(*np.divide(box, size * 2).tolist())))}\n" for n, box in objects)
            put(self.root / folder / f"{path.stem}.txt", "".join(lines))

    def _xml(self, folder):
        for path, (width, height), objects in self.images:
            corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
            entries = "".join(
                f"<object><name>{self.names[n]}</name><bndbox>{corners.format(*box)}</bndbox></object>"
                for n, box in objects
            )
            put(
                self.root / folder / f"{path.stem}.xml",
                f"<annotation><size><width>{width}</width><height>{height}</height></size>{entries}</annotation>",
            )

    def roboflow(self):
        self._copy("valid/images", "train/images"), self._yolo("valid/labels")
        return put(self.root / "data.yaml", f"train: ../train/images\nval: ../valid/images\nnames: {self.names}")

    def roboflow_root(self):
        return self.roboflow().parent

    def roboflow_split(self):
        return self.roboflow().parent / "valid/images"

    def ultralytics_polygons(self):
        (
            self._copy("set/images/val", "set/images/train"),
            self._yolo("set/labels/val", lambda a, b, c, d: (a, b, c, b, c, d)),
        )
        names = "".join(f"  {number}: {name}\n" for number, name in enumerate(self.names))
        return put(self.root / "own.yaml", f"path: set\nval: images/val\nnames:\n{names}")

    def darknet_with_scores(self):
        (
            self._copy("valid", "train"),
            self._yolo("valid", lambda a, b, c, d: ((a + c) / 2, (b + d) / 2, c - a, d - b, 0.9)),
        )
        return put(self.root / "valid/_darknet.labels", "\n".join(self.names)).parents[1]

    def voc_tree(self):
        self._copy("JPEGImages", "JPEGImages"), self._xml("Annotations")
        return put(self.root / "ImageSets/Main/val.txt", "\n".join(path.stem for path, *_ in self.images)).parents[2]

    def voc_beside(self):
        self._xml(folder := self._copy("images"))
        return folder

    def keras(self):
        folder = self._copy("my images")
        lines = (
            " ".join([f"/content/my images/{path.name}", *(",".join(map(str, [*box, n])) for n, box in own)])
            for path, _, own in self.images
        )
        put(folder / "_classes.txt", "\n".join(self.names))
        return put(folder / "_annotations.txt", "\n".join(lines))

    def coco(self):
        self._copy("val2017", "train2017")
        stored = {
            "images": [
                {"id": n, "file_name": p.name, "width": s[0], "height": s[1]} for n, (p, s, _) in enumerate(self.images)
            ],
            "categories": [{"id": 2 * n + 1, "name": name} for n, name in enumerate(self.names)],
            "annotations": [
                {"image_id": image, "category_id": 2 * n + 1, "bbox": [a, b, c - a, d - b]}
                for image, (*_, objects) in enumerate(self.images)
                for n, (a, b, c, d) in objects
            ],
        }
        return put(self.root / "annotations/instances_val2017.json", json.dumps(stored)).parents[1]

    def coco_of_roboflow(self):
        path = self.coco() / "annotations/instances_val2017.json"
        stored = json.loads(path.read_text())
        for category in stored["categories"]:
            category["supercategory"] = self.names[0]
        stored["categories"].append({"id": 0, "name": self.names[0], "supercategory": "none"})
        path.unlink()
        return put(self.root / "val2017/_annotations.coco.json", json.dumps(stored)).parent

    def lone_json(self):
        (self.coco() / "annotations/instances_val2017.json").rename(self.root / "annotations.json")
        return (self.root / "val2017").rename(self.root / "images")

    def cvat(self):
        self._yolo(self._copy("obj_train_data"))
        put(self.root / "obj.names", "\n".join(self.names))
        put(self.root / "train.txt", "".join(f"data/obj_train_data/{path.name}\n" for path, *_ in self.images))
        return put(self.root / "obj.data", "train = data/train.txt\nnames = data/obj.names\n")

    def cvat_root(self):
        return self.cvat().parent

    def cvat_folder(self):
        return self.cvat().parent / "obj_train_data"

    def yaml_of_another_name(self):
        self._copy("set/valid/images", "set/train/images"), self._yolo("set/valid/labels")
        return put(self.root / "own.yaml", f"path: set\nvalidation: ../valid/images\nnames: {self.names}").parent

    def _poses(self, *visibility):
        def line(a, b, c, d):
            return (a + c) / 2, (b + d) / 2, c - a, d - b, a, b, *visibility, (a + c) / 2, d, *visibility

        self._copy("images"), self._yolo("labels", line)
        return put(self.root / "classes.txt", "\n".join(self.names)).parent

    def poses(self):
        return self._poses()

    def poses_with_visibility(self):
        return self._poses(2)

    def poses_by_their_yaml(self):
        return put(self._poses() / "data.yaml", "val: images\nnc: 6\nkpt_shape: [2, 2]")

    def voc_list_of_one_class(self):
        self.voc_tree()
        lines = (f"{path.stem} {(-1) ** n:2}" for n, (path, *_) in enumerate(self.images))
        return put(self.root / "ImageSets/Main/star_val.txt", "\n".join(lines))

    def annots(self):
        self._xml("annots")
        return self._copy("images")

    def _csv(self, header, row):
        folder = self._copy("images")
        lines = [row(path.name, size, self.names[n], *box) for path, size, own in self.images for n, box in own]
        lines += [f"{path.name},,,,," for path, _, own in self.images if not own]
        return put(folder / "labels.csv", "\n".join([header, *lines]).strip())

    def csv(self):
        header = "filename,width,height,class,xmin,ymin,xmax,ymax"
        return self._csv(header, lambda file, size, *rest: ",".join(map(str, [file, *size, *rest]))).parent

    def csv_without_header(self):
        return self._csv("", lambda file, size, name, *box: ",".join(map(str, [f"./{file}", *box, name])))

    def labelme(self):
        folder = self._copy("images")
        for path, (width, height), objects in self.images:
            shapes = [
                {"label": self.names[n], "points": [[c, b], [a, d]], "shape_type": "rectangle"}
                for n, (a, b, c, d) in objects
            ]
            stored = {"shapes": shapes, "imageWidth": width, "imageHeight": height}
            put(folder / f"{path.stem}.json", json.dumps(stored))
        return folder


FORMS = [name for name in vars(Forms) if name[0] != "_"]


@pytest.fixture(scope="module")
def detector(demo_exports):
    return yoloconv.Detector(demo_exports[".tflite"], threshold=0.005)


@pytest.fixture
def forms(detector, tmp_path):
    return Forms(tmp_path, SAMPLES, SAMPLES, detector.names)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_map(form, forms, detector):
    result, wanted = (yoloconv.evaluate(detector, images) for images in (getattr(forms, form)(), SAMPLES))
    assert (result.images, result.map) == (8, pytest.approx(wanted.map))


@needs_shared
@pytest.mark.sweep
def test_each_form_of_the_coco_images(tmp_path):
    detector = yoloconv.Detector(trained("yolo-fastest-1.1"), threshold=0.005)
    wanted = yoloconv.evaluate(detector, SHARED / "coco/images").map50
    for form in FORMS:
        forms = Forms(tmp_path / form, SHARED / "coco/images/val", SHARED / "coco/labels/val", detector.names)
        assert yoloconv.evaluate(detector, getattr(forms, form)()).map50 == pytest.approx(wanted, abs=1e-4), form


@pytest.mark.parametrize("name", ["rf/data.yaml", "rf", "voc", "keras/_annotations.txt", "keras"])
def test_files_that_others_wrote(name):
    ((truth,),) = read_dataset(FAULTS / "labels" / name, None, 2).truths
    assert truth[:2] == (0, (0.25, 0.25, 0.5, 0.5))


def test_classes_that_only_one_side_has(forms, detector, facts):
    wanted = yoloconv.evaluate(yoloconv.Detector(DEMO, threshold=0.005, classes="star,moon"), SAMPLES)
    forms.names = [name if name in ("Star", "Moon") else f"no {name}" for name in forms.names]
    with warnings.catch_warnings(record=True, action="always") as said:
        result = yoloconv.evaluate(detector, forms.roboflow_root())
    text = " ".join(str(warning.message) for warning in said)
    assert "m.tflite lacks are left out: no " in text
    assert "lacks 4 of the model's" in facts()
    assert (result.darknet.map50, result.darknet.fp, result.best_threshold) == (
        wanted.darknet.map50,
        wanted.darknet.fp,
        wanted.best_threshold,
    )
    put(forms.root / "data.yaml", "val: valid/images\nnames: [no, 1, c, d, e, f]")
    with pytest.raises(yoloconv.LabelError, match="(?s)'no' is not a class of the model.*--names"):
        yoloconv.evaluate(detector, forms.root)
    assert yoloconv.Detector(DEMO, names=forms.root / "data.yaml").names[:2] == ("no", "1")


def test_a_difficult_object_counts_neither_way(forms, detector):
    usual = yoloconv.evaluate(detector, folder := forms.voc_beside()).darknet
    put(
        folder / "scene-1.xml",
        (folder / "scene-1.xml").read_text().replace("<name>", "<difficult>1</difficult><name>", 1),
    )
    eased = yoloconv.evaluate(detector, folder).darknet
    assert (eased.tp, eased.fp, eased.fn) == (usual.tp - 1, usual.fp, usual.fn)


def test_deep_and_expanding_files_are_refused_quickly(forms):
    folder, started = forms.voc_beside(), time.monotonic()
    aliases = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))
    entities = '<!DOCTYPE a [<!ENTITY e0 "x">' + "".join(f'<!ENTITY e{n + 1} "&e{n};&e{n};">' for n in range(40))
    for text in ("names: " + "[" * 50_000, f"{aliases}val: images\nnames: *a40", f"{aliases}val: *a40\nnames: [a]"):
        with pytest.raises(yoloconv.LabelError, match="own.yaml"):
            read_dataset(put(forms.root / "own.yaml", text), None, 6)
    for text in (f"{entities}]><annotation>&e40;</annotation>", "<annotation>" * 50_000 + "</annotation>" * 50_000):
        with pytest.raises(yoloconv.LabelError, match="scene-0.xml"):
            read_dataset(put(folder / "scene-0.xml", text).parent, None, 6)
    assert time.monotonic() - started < 10


def test_several_sizes_in_one_table(cli, demo_exports, tmp_path):
    command = "eval", DEMO, demo_exports[".tflite"], SAMPLES, "--size", 160, "--size", 320
    entries = json.loads(cli(*command, "--json", "--report", tmp_path / "r.html").out)
    assert [entry["size"] for entry in entries] == [[160, 160], [320, 320], None]
    assert entries[0]["map"] < entries[1]["map"]
    assert "3 models compared" in (tmp_path / "r.html").read_text()
    assert "at 160x160" in cli(*command).out


def test_labelmes_grouped_shapes_are_one_object(tmp_path):
    def shape(label, group_id, x0, x1):
        return {"label": label, "group_id": group_id, "shape_type": "polygon", "points": [[x0, 10], [x1, 10], [x1, 50]]}

    shapes = [shape("a", 0, 0, 10), shape("b", 0, 20, 30), shape("a", 0, 40, 50), shape("a", None, 60, 70)]
    (tmp_path / "a.json").write_text(json.dumps({"shapes": [*shapes, shape("a", None, 80, 90)]}))
    boxes = labelme.read(tmp_path / "a.json").boxes
    assert [(box.label, *box.corners[::2]) for box in boxes] == [
        ("a", 0, 50),
        ("b", 20, 30),
        ("a", 60, 70),
        ("a", 80, 90),
    ]

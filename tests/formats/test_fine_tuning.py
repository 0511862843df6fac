"""The manual's recipe for fine-tuning."""

import shutil

import nbclient
import nbformat
import numpy as np
import pytest

import yoloconv
from tests.support import (
    ROOT,
    SHARED,
    copies,
    needs_shared,
    trained,
)
from training.loss import targets
from training.scenes import SAMPLES as OTHER_SCENES
from training.scenes import write_scenes
from yoloconv.darknet.parser import with_classes
from yoloconv.importing.loader import import_model


def test_no_object_is_trained_as_background(demo_detector):
    for labels in ([2, 0.5, 0.5, 0.9, 0.01], [0, 1, 1, 0.002, 0.002], [5, 0.3, 0.3, 0.2, 0.2]):
        wanted = targets(demo_detector.description, np.array(labels))
        assert wanted[:, 5 + labels[0]].sum() == wanted[:, 4].sum() >= 1
        assert wanted[wanted[:, 4] > 0, -1].all()


def fine_tuned(folder, **settings):
    notebook = nbformat.read(ROOT / "notebooks/fine-tune.ipynb", 4)
    notebook.cells[1].source += "".join(f"\n{name} = {value!r}" for name, value in settings.items())
    nbclient.NotebookClient(notebook, timeout=1800, resources={"metadata": {"path": folder}}).execute()
    print("".join(output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", ())))
    return folder / "yoloconv-demo/tuned.tflite"


@needs_shared
@pytest.mark.sweep
def test_the_recipe_does_no_harm(tmp_path):
    weights = trained("yolo-fastest-1.1").absolute()
    for number, path in enumerate(sorted((SHARED / "coco/images/val").glob("*.jpg"))):
        copies(tmp_path / "ab"[number % 2], path.name, image=path)
        if (labels := SHARED / f"coco/labels/val/{path.stem}.txt").exists():
            shutil.copy(labels, tmp_path / "ab"[number % 2])
    files = {"CFG": str(weights.with_suffix(".cfg")), "WEIGHTS": str(weights), "NAMES": "coco"}
    tuned = fine_tuned(tmp_path, **files, DATA="a", NEW_LOOK=False)
    before, after = (yoloconv.evaluate(model, tmp_path / "b").map50 for model in (weights, tuned))
    print(before, after)
    assert after > before - 0.01


@needs_shared
@pytest.mark.sweep
def test_the_recipe_teaches_new_classes(tmp_path):
    model = import_model(trained("yolo-fastest-1.1").absolute(), None)
    (tmp_path / "six.cfg").write_text(with_classes(model.cfg, model.network, 6).text())
    files = {"CFG": "six.cfg", "WEIGHTS": str(model.files[1]), "DATA": str(write_scenes(tmp_path / "scenes", 400))}
    tuned = fine_tuned(tmp_path, **files, NEW_CLASSES=True, SIZE=256, EPOCHS=5)
    print(score := yoloconv.evaluate(tuned, write_scenes(tmp_path / "others", 64, OTHER_SCENES)).map50)
    assert score > 0.8

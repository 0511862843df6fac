"""Write the files that the benchmarks use. Usage: python -m benchmarks.prepare NAME FOLDER ARGUMENT..."""

import json
import random
import shutil
import sys
from itertools import cycle, islice
from pathlib import Path

import yoloconv
from tests.helpers.checkpoints import save_h5, save_pt, state_dict
from yoloconv.darknet.weights import write_weights
from yoloconv.importing.loader import import_model


def yolov3(folder: Path) -> None:
    """Seeded weights cost the same arithmetic as trained ones. A low objectness keeps them from flooding NMS."""
    if (folder / "yolov3.pt").exists():
        return
    darknet = import_model("yolov3", None, random_seed=0)
    for head in darknet.network.heads:
        darknet.weights[head.index - 1]["bias"][4 :: head.decoding.entries] = -8
    write_weights(folder / "yolov3.weights", darknet.network, darknet.weights)
    yoloconv.convert("yolov3", folder / "yolov3.weights", [folder / "yolov3.pb", folder / "yolov3.tflite"])
    save_h5(darknet, folder / "yolov3.h5")
    save_pt({"model": state_dict(darknet)}, folder / "yolov3.pt")


def images(folder: Path, data: str, count: str) -> None:
    folder.mkdir(exist_ok=True)
    for number, photo in enumerate(islice(cycle(sorted(Path(data).glob("coco/images/**/*.jpg"))), int(count))):
        shutil.copy(photo, folder / f"{number}.jpg")


def journals(folder: Path) -> None:
    """From two machines, with eight objects in an image. The second lists them in another order."""
    for name, root, order in (("a", "/data/set", 1), ("b", "D:/photos", -1)):
        numbers = random.Random(0)
        with (folder / f"{name}.jsonl").open("w") as file:
            for image in range(100_000):
                objects = []
                for _ in range(8):
                    x, y = numbers.uniform(0, 500), numbers.uniform(0, 400)
                    box = [round(value, 2) for value in (x, y, x + 90, y + 70)]
                    objects.append({"class_id": numbers.randrange(80), "score": numbers.uniform(0.3, 1), "box": box})
                record = {"image": f"{root}/{image // 1000}/{image}.jpg", "detections": objects[::order]}
                file.write(json.dumps(record) + "\n")


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])

"""Write the YOLOv3 files that the benchmarks use. Usage: python -m benchmarks.prepare FOLDER"""

import sys
from pathlib import Path

import yoloconv
from tests.helpers.checkpoints import save_h5, save_pt, state_dict
from yoloconv.darknet.weights import write_weights
from yoloconv.importing.loading import import_model


def main(folder: Path) -> None:
    """Seeded weights cost the same arithmetic as trained ones. A low objectness keeps them from flooding NMS."""
    darknet = import_model("yolov3", None, random_seed=0)
    for head in darknet.network.heads:
        darknet.weights[head.index - 1]["bias"][4 :: head.decoding.entries] = -8
    write_weights(folder / "yolov3.weights", darknet.network, darknet.weights)
    yoloconv.convert("yolov3", folder / "yolov3.weights", [folder / "yolov3.pb", folder / "yolov3.tflite"])
    save_h5(darknet, folder / "yolov3.h5")
    save_pt({"model": state_dict(darknet)}, folder / "yolov3.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

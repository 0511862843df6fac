"""Write the YOLOv3 files that the benchmarks use. Usage: python -m benchmarks.prepare FOLDER"""

import sys
from pathlib import Path

import yoloconv
from yoloconv.darknet.weights import write_weights
from yoloconv.loading import load_darknet


def main(folder: Path) -> None:
    """Seeded weights cost the same arithmetic as trained ones. A low objectness keeps them from flooding NMS."""
    source = load_darknet("yolov3", None, seed=0)
    for head in source.network.heads:
        source.weights[head.index - 1]["bias"][4 :: head.decoding.entries] = -8
    write_weights(folder / "yolov3.weights", source.network, source.weights)
    yoloconv.convert("yolov3", folder / "yolov3.weights", [folder / "yolov3.pb", folder / "yolov3.tflite"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""What a cluster's coordinator costs for each image: `make bench-cluster`.

The model is trivial and the images are tiny, so the workers flood it. Its own processor time is the measure,
because on a small machine the workers take most of the wall time.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from distributed import LocalCluster

import yoloconv
from yoloconv.darknet.parser import parse
from yoloconv.darknet.sections import read_cfg
from yoloconv.darknet.weights import write_weights
from yoloconv.reference.synthetic import random_weights

# Four cells and two anchors, each of which reports an object: about as many as a photograph has.
CFG = """
[net]
width=32
height=32
channels=3
[maxpool]
size=16
stride=16
[convolutional]
filters=12
activation=linear
[yolo]
classes=1
num=2
anchors=4,12, 12,4
mask=0,1
"""


def coordinate(address: str, work: Path, listing: str) -> None:
    detector, started, used = (
        yoloconv.Detector(work / "m.weights", threshold=0),
        time.perf_counter(),
        time.process_time(),
    )
    run = yoloconv.detect(detector, listing, work / f"results-{Path(listing).stem}", pictures=False, cluster=address)
    seconds, used = time.perf_counter() - started, time.process_time() - used
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    objects = sum(run.objects.values()) / run.images
    rates = f"{run.images / seconds:,.0f} | {run.images / used:,.0f}"
    print(f"| {run.images:,} | {objects:.0f} | {rates} | {peak_mb:.0f} MB |")


def main(work: Path) -> None:
    (work / "m.cfg").write_text(CFG)
    network = parse(read_cfg(work / "m.cfg"))
    write_weights(work / "m.weights", network, random_weights(network))
    image = cv2.imencode(".jpg", np.full((32, 32, 3), 128, np.uint8))[1].tobytes()
    print("| Images | Objects in each | Images a second | For each second of its processor time | Peak memory |")
    print("|---|---|---|---|---|", flush=True)
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        for count in (10_000, 100_000):
            (folder := work / str(count)).mkdir()
            for number in range(count):
                (folder / f"{number:06d}.jpg").write_bytes(image)
            subprocess.run(
                [sys.executable, "-m", "benchmarks.coordinator", cluster.scheduler_address, work, folder], check=True
            )


if __name__ == "__main__":
    if sys.argv[1:]:
        coordinate(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
    else:
        with tempfile.TemporaryDirectory() as name:
            main(Path(name))

"""Load the results of `detect --format voc dataset` in supervision, and compare their boxes with the journal's.

Usage: python -m checks.supervision_loads IMAGES RESULTS
"""

import json
import sys
from pathlib import Path

import numpy as np
from supervision import DetectionDataset


def main(images: str, results: str) -> None:
    lines = Path(results, "detections.jsonl").read_text().splitlines()
    wanted = {record["output_name"]: record["detections"] for record in map(json.loads, lines)}
    own = f"{results}/dataset"
    for form, dataset in (
        ("voc", DetectionDataset.from_pascal_voc(images, f"{results}/voc")),
        ("dataset", DetectionDataset.from_yolo(f"{own}/images", f"{own}/labels", f"{own}/data.yaml")),
    ):
        assert len(dataset) == len(wanted) > 0
        for path, _, found in dataset:
            objects = wanted[Path(path).name]
            assert [dataset.classes[number] for number in found.class_id] == [each["name"] for each in objects]
            np.testing.assert_allclose(found.xyxy, [each["box"] for each in objects], atol=1.5)  # it counts VOC from 1
        print(f"supervision loads --format {form} with the same boxes")


if __name__ == "__main__":
    main(*sys.argv[1:])

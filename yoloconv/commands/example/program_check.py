"""Run the Python program, and compare its objects with those of `detect`."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from yoloconv.boxes.detections import in_pixels
from yoloconv.boxes.geometry import Candidates
from yoloconv.boxes.matching import Tolerance, match
from yoloconv.bundled import DEMO_FOLDER
from yoloconv.detection.detector import Detector, pipeline_of
from yoloconv.errors import ModelError, VerificationError
from yoloconv.options.values import Threshold
from yoloconv.verdict import Check
from yoloconv.words import plural

_RUN = "import json, sys, detect; {}raise SystemExit(detect.main(json.load(sys.stdin)))"
_AGAIN = "Write it to a new folder, with --images that show the model's objects."
_FAINT = 1e-4
_FAINT_OBJECTS = 5


def check_program(model: Path, project: Path, images: Sequence[Path], threshold: Threshold | None) -> Check:
    """It counts the objects that agree. If the images show none of the model's objects, its faintest boxes are."""
    detector = Detector(model, threshold=threshold)
    if detector.description.channels == 4 and not images:
        return Check.at_least("objects", 0, 1, "It was not run, for lack of an image with four channels.", _AGAIN)
    images = images or [DEMO_FOLDER / "samples/scene-1.jpg"]
    results = list(map(detector, images))
    changes = ""
    tolerance = Tolerance()
    if not any(results) and not detector.description.suppression and (faint := _faint_threshold(model, images[0])):
        detector = Detector(model, threshold=faint)
        results = list(map(detector, images))
        changes = f"detect.THRESHOLD = {faint}; detect.CLASS_THRESHOLDS = [{faint}] * len(detect.NAMES); "
        tolerance = Tolerance(score=min(tolerance.score, faint / 10))
    thresholds = pipeline_of(detector).settings.thresholds
    count = 0
    for image, result, found in zip(images, results, _printed(project, images, changes), strict=True):
        wanted = result[[not name.startswith("dont_show") for name in result.names]] if len(result) else result
        matching = match(in_pixels(wanted), found, tolerance, thresholds)
        if matching.differences:
            raise VerificationError(
                f"nothing was written, because the program finds other objects than `detect` in {image}.",
                "This is a fault in yoloconv. Report it, and try an export in another format.",
            )
        count += len(matching.same)
    text = (
        f"It was run on {plural(len(images), 'image')}, and gave the same {plural(count, 'object')} as `detect`, "
        f"at a threshold of {thresholds.in_words(detector.names)}."
    )
    if not count:
        text = "It ran, but neither it nor `detect` found an object to compare."
    return Check.at_least("objects", count, 1, text, _AGAIN)


def _faint_threshold(model: Path, image: Path) -> float | None:
    """Well below the best few scores, since in int8 many are nearly equal."""
    scores = Detector(model, threshold=_FAINT)(image).scores[:_FAINT_OBJECTS]
    return float(f"{0.8 * scores[-1]:.2g}") if len(scores) else None


def _printed(project: Path, images: Sequence[Path], changes: str) -> Iterator[Candidates]:
    command = [sys.executable, "-B", "-c", _RUN.format(changes)]
    paths = json.dumps([str(image.absolute()) for image in images])  # too many for Windows' command line
    environment = os.environ | {"PYTHONSAFEPATH": ""}
    done = subprocess.run(
        command, input=paths, cwd=project, env=environment, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise ModelError(
            f"nothing was written, because the program fails: {last_line[:300]}",
            "Check that its libraries are installed, or choose another --language.",
        )
    for line in done.stdout.splitlines():
        yield Candidates.from_json(json.loads(line)["detections"])

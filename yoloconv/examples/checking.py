"""Run the Python program, and compare its objects with those of `detect`."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from yoloconv.bundled import DEMO_FOLDER
from yoloconv.contract.matching import Found, Tolerance, match
from yoloconv.detection.detector import Detector, pipeline_of
from yoloconv.errors import ModelError, VerificationError
from yoloconv.options.values import Threshold
from yoloconv.words import plural

_RUN = "import sys, detect; {}raise SystemExit(detect.main(sys.argv[1:]))"
_FAINT = 1e-4
_FAINT_OBJECTS = 5


def check_program(model: Path, project: Path, pictures: Sequence[Path], threshold: Threshold | None) -> str:
    """What was compared, as a sentence. If the pictures show none of the model's objects, its faintest boxes are."""
    detector = Detector(model, threshold=threshold)
    if detector.description.channels == 4 and not pictures:
        return "It was not run, for lack of an image with four channels. Give one with --images."
    pictures = pictures or [DEMO_FOLDER / "samples/scene-1.jpg"]
    results = list(map(detector, pictures))
    changes = ""
    tolerance = Tolerance()
    if not any(results) and not detector.description.suppression and (faint := _faint_threshold(model, pictures[0])):
        detector = Detector(model, threshold=faint)
        results = list(map(detector, pictures))
        changes = f"detect.THRESHOLD = {faint}; detect.CLASS_THRESHOLDS = [{faint}] * len(detect.NAMES); "
        tolerance = Tolerance(score=min(tolerance.score, faint / 10))
    thresholds = pipeline_of(detector).settings.thresholds
    count = 0
    for picture, result, found in zip(pictures, results, _printed(project, pictures, changes), strict=True):
        wanted = result[[not name.startswith("dont_show") for name in result.names]] if len(result) else result
        matching = match(Found.of(wanted), found, tolerance, thresholds)
        if matching.differences:
            raise VerificationError(
                f"nothing was written, because the program finds other objects than `detect` in {picture}."
            )
        count += len(matching.same)
    if not count:
        return "It ran, but neither it nor `detect` found an object to compare. Give images with --images."
    return (
        f"It was run on {plural(len(pictures), 'image')}, and gave the same {plural(count, 'object')} as `detect`, "
        f"at a threshold of {thresholds.in_words(detector.names)}."
    )


def _faint_threshold(model: Path, picture: Path) -> float | None:
    """Well below the best few scores, since in int8 many are nearly equal."""
    scores = Detector(model, threshold=_FAINT)(picture).scores[:_FAINT_OBJECTS]
    return float(f"{0.8 * scores[-1]:.2g}") if len(scores) else None


def _printed(project: Path, pictures: Sequence[Path], changes: str) -> Iterator[Found]:
    command = [sys.executable, "-B", "-c", _RUN.format(changes), *(str(picture.absolute()) for picture in pictures)]
    environment = os.environ | {"PYTHONSAFEPATH": ""}
    done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise ModelError(f"nothing was written, because the program fails: {last_line[:300]}")
    for line in done.stdout.splitlines():
        yield Found.listed(json.loads(line)["detections"])

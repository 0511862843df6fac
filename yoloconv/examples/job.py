"""The `example` job."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from yoloconv.bundled import DEMO_FOLDER, EXAMPLES_FOLDER
from yoloconv.detection.detector import Detector, pipeline_of
from yoloconv.errors import ModelError, UsageError, VerificationError
from yoloconv.examples.facts import constants_of, micro_constants, traits_of, traits_of_head
from yoloconv.examples.filling import filled
from yoloconv.examples.languages import LANGUAGES
from yoloconv.files import staged
from yoloconv.formats.format import ExportFormat
from yoloconv.importing.identify import identify, open_export
from yoloconv.options.declaring import takes
from yoloconv.options.tools import ExampleOptions
from yoloconv.sources.finding import find_images

SCORE_LIMIT = 0.01
PIXEL_LIMIT = 1.5
_RUN = "import sys, detect; detect.THRESHOLD = float(sys.argv[1]); raise SystemExit(detect.main(sys.argv[2:]))"


@dataclass(frozen=True)
class Example:
    """A project that `example` wrote."""

    folder: Path
    files: tuple[Path, ...]
    commands: str  # that run it, in that folder
    checked: str  # what was run, and what was not


@takes(ExampleOptions)
def example(options: ExampleOptions) -> Example:
    """Write a project into the folder `output` that runs one of our exports, and needs nothing from yoloconv.

    The Python program is first compared with `detect` on `images`, or on a bundled picture. No file is overwritten.
    """
    language = options.language
    row = LANGUAGES[language]
    path = Path(options.model)
    folder = Path(options.output)
    file = open_export(path) if identify(path).known().kind == "export" else None
    own = file.description if file else None
    if file and not own and file.format.name != "keras":
        raise UsageError(
            f"{path}: is another tool's export, and `example` takes only yoloconv's own. `yoloconv detect` runs it as "
            "it is."
        )
    if not (file and own and isinstance(file.format, ExportFormat)):
        raise UsageError(f"{path}: is no export of yoloconv. Make one first: yoloconv convert {path} {row.options}")
    traits = traits_of(own, file.format.name)
    if not row.suits(traits) or (
        own.outputs == "raw" and any(traits_of_head(h) != traits_of_head(own.heads[0]) for h in own.heads)
    ):
        raise UsageError(
            f"{path}: does not suit --language {language}, which takes {row.takes}. Make one from its weights with: "
            f"yoloconv convert CFG WEIGHTS {row.options}"
        )
    name = f"model{file.format.suffix}"
    constants = constants_of(own, name) | (micro_constants(file) if language == "micro" else {})
    traits |= {"arena"} if constants.get("arena") else set()
    sources = [source for source in sorted((EXAMPLES_FOLDER / language).iterdir()) if source.is_file()]
    texts = {source.name: filled(source.read_text("utf-8"), traits, constants, source.suffix) for source in sources}
    texts["names.txt"] = "".join(f"{each}\n" for each in own.names)
    taken = [folder / each for each in (*texts, name) if os.path.lexists(folder / each)]
    if taken:
        raise UsageError(f"{taken[0]}: is there already, and is not overwritten. Choose a new folder.")
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        for each, text in texts.items():
            Path(scratch, each).write_text(text, "utf-8", "backslashreplace")
        copy = file.format.main_file(Path(scratch, name))
        copy.parent.mkdir(exist_ok=True)
        copy.write_bytes(file.format.contents(path) if file.format.suffix else file.format.main_file(path).read_bytes())
        checked = row.not_run or _compared(
            path, Path(scratch), find_images(options.images) or [DEMO_FOLDER / "samples/scene-1.jpg"]
        )
        made = [each.relative_to(scratch) for each in sorted(Path(scratch).rglob("*")) if each.is_file()]
        for relative in made:
            shutil.move(scratch / relative, stack.enter_context(staged(folder / relative)))
    if language == "micro":
        arena = constants["arena"]
        checked += (
            f" Its arena needs {arena:,} bytes." if arena else " To have its arena measured, install tflite-micro."
        )
    return Example(folder, tuple(folder / each for each in made), row.commands, checked)


def same_objects(found: Sequence[dict[str, Any]], wanted: Sequence[dict[str, Any]]) -> bool:
    """Of two lists as in detections.jsonl. Objects of nearly equal scores may come in either order."""

    def alike(a: dict[str, Any], b: dict[str, Any]) -> bool:
        is_near = (
            abs(a["score"] - b["score"]) <= SCORE_LIMIT and np.abs(np.subtract(a["box"], b["box"])).max() <= PIXEL_LIMIT
        )
        return bool(is_near) and (a["class_id"], a["name"]) == (b["class_id"], b["name"])

    return len(found) == len(wanted) and all(any(alike(a, b) for a in found) for b in wanted)


def _compared(model: Path, project: Path, pictures: Sequence[Path]) -> str:
    """If the pictures show none of the model's objects, its faintest boxes are compared."""
    detector = Detector(model)
    if detector.description.channels == 4 and pictures[0].is_relative_to(DEMO_FOLDER):
        return "It was not run, for lack of a picture with four channels. Give one with --images."
    results = list(map(detector, pictures))
    threshold = pipeline_of(detector).settings.threshold
    if not any(results) and not detector.description.suppression:
        scores = np.unique(Detector(model, threshold=1e-4)(pictures[0]).scores)[-6:]
        threshold = float(scores[:2].mean()) if len(scores) > 1 else threshold
        results = list(map(Detector(model, threshold=threshold), pictures))
    command = [sys.executable, "-B", "-c", _RUN, str(threshold), *(str(picture.absolute()) for picture in pictures)]
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "PYTHONSAFEPATH": ""}
    done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ModelError(
            f"nothing was written, because the program fails: {done.stderr.strip().rpartition(chr(10))[2][:300]}"
        )
    count = 0
    for picture, result, line in zip(pictures, results, done.stdout.splitlines(), strict=True):
        wanted = [each._asdict() for each in result if not each.name.startswith("dont_show")]
        if not same_objects(json.loads(line)["detections"], wanted):
            raise VerificationError(
                f"nothing was written, because the program finds other objects than `detect` in {picture}."
            )
        count += len(wanted)
    if not count:
        return "It ran, but neither it nor `detect` found an object to compare. Give pictures with --images."
    noun = "picture" if len(pictures) == 1 else "pictures"
    return (
        f"It was run on {len(pictures)} {noun}, and gave the same {count} objects as "
        f"`detect`, at a threshold of {threshold:.2g}."
    )

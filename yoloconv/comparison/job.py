"""The `compare` job."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from yoloconv.comparison.drawing import side_by_side
from yoloconv.comparison.explaining import explain
from yoloconv.comparison.journals import is_journal, read_journal
from yoloconv.comparison.pair import Pair
from yoloconv.comparison.program import Photo
from yoloconv.comparison.running import detector_for, run_model
from yoloconv.comparison.sides import Shot, Side
from yoloconv.comparison.verdict import Comparison, PictureDifference
from yoloconv.darknet.written_paths import find_written
from yoloconv.detection.detector import pipeline_of
from yoloconv.detection.pipeline import Pipeline
from yoloconv.errors import UsageError, inform
from yoloconv.files import is_file
from yoloconv.layout import DIFFERENCES_FOLDER, JOURNAL_FILE
from yoloconv.options.comparing import CompareOptions
from yoloconv.options.declaring import takes
from yoloconv.pictures.reading import read_geometry, read_image
from yoloconv.progress import Progress
from yoloconv.results.folder import owned
from yoloconv.sources.finding import find_sources
from yoloconv.sources.items import Source
from yoloconv.words import plural

_TRIED = 24  # pictures, on which the cause is looked for


@takes(CompareOptions)
def compare(options: CompareOptions) -> Comparison:
    """Whether two sides find the same objects in `pictures`.

    A side is a model, a `Detector`, a result folder, a file with a line of JSON for each picture, or Darknet's JSON.
    Where a model and a program's output differ, the result has the `cause`. A difference gives `passed=False`, and
    no error. `output` is a folder for the worst pictures, side by side.
    """
    given = options.first, options.second
    journals = {n: read_journal(Path(each), options.progress) for n, each in enumerate(given) if is_journal(each)}
    sources = _sources(options, list(journals.values()), is_needed=len(journals) < 2)
    detectors = {n: detector_for(each, options, sources) for n, each in enumerate(given) if n not in journals}
    sides = journals | {n: run_model(detector, sources, options) for n, detector in detectors.items()}
    leader = max(range(2), key=lambda side: (side in detectors, sides[side].names is not None))
    pair = Pair([sides[0], sides[1]], leader, sources, options)
    result = pair.compared()
    if not result.passed and result.worst and len(detectors) == 1:
        result = _explained(result, pair, pipeline_of(detectors[leader]), 1 - leader, options.progress)
    if options.output is not None:
        result = replace(result, drawn=tuple(_drawn(result.worst, pair, Path(options.output))))
        undrawn = len(result.worst) - len(result.drawn)
        if undrawn:
            inform(f"{undrawn} of the worst images cannot be drawn. Video frames and missing files are left out.")
    return result


def _sources(options: CompareOptions, journals: Sequence[Side], is_needed: bool) -> list[Source]:
    """The pictures on this machine."""
    if options.pictures:
        output = None if options.output is None else Path(options.output)
        sources = find_sources(options.pictures, output, progress=options.progress)
        if live := next((source for source in sources if source.address), None):
            raise UsageError(f"{live.path}: is a URL or a camera, and compare takes files. Save the images first.")
        return sources
    if is_needed or options.output is not None or all(side.is_relative for side in journals):
        for side in journals:
            home = Path(side.title) / JOURNAL_FILE if Path(side.title).is_dir() else Path(side.title)
            files = find_written(list(dict.fromkeys(shot.path for shot in side.shots)), home)
            if found := [file for file in files if is_file(file)]:
                return find_sources(found)
        raise UsageError("no images were given, and none that a side lists was found. Add their folder.")
    return []


def _explained(result: Comparison, pair: Pair, pipeline: Pipeline, side: int, progress: Progress | None) -> Comparison:
    """`side` is the program's."""
    description = pipeline.description
    if description.is_classifier or pipeline.settings.tiles:
        return result
    shots = dict.fromkeys([*(Shot(each.image, each.frame) for each in result.worst), *pair.shots[:_TRIED]])
    photos = []
    for shot in list(shots)[:_TRIED]:
        if (file := pair.file_of(shot)) and (geometry := read_geometry(file)):
            pixels = read_image(file, description.channels, pipeline.max_pixels)
            photos.append(Photo(pixels, geometry[1], pair.found_in(shot, side, geometry[0])))
    if not photos:
        return result
    photos.sort(key=lambda photo: -len(photo.printed.scores))  # a wrong guess then fails at once
    found = explain(pipeline, photos, pair.sides[side].lowest_score, pair.tolerance, progress)
    if found is None:
        return replace(result, explanation="None of the usual mistakes gives these objects. Is it the same model?")
    count = plural(len(photos), "image")
    explanation = f"Run like that, the model gives the program's objects on {count}."
    if not found.is_whole:
        explanation = f"Run like that, the model has the program's boxes on {count}. But the program keeps other ones."
    elif not any(len(photo.printed.scores) for photo in photos):
        explanation = f"Run like that, the model finds nothing on {count} either. Other faults could do the same."
    remedy = tuple(mistake.remedy for mistake, _ in found.made)
    return replace(result, cause=found.causes, remedy=remedy, explanation=explanation)


def _drawn(worst: Sequence[PictureDifference], pair: Pair, output: Path) -> Iterator[Path]:
    with owned(output) as folder:
        folder.shelve(DIFFERENCES_FOLDER)
        for number, each in enumerate(worst, 1):
            shot = Shot(each.image, each.frame)
            if file := pair.file_of(shot):
                titles = [Path(side.title).name for side in pair.sides]
                data = side_by_side(read_image(file), titles, *pair.matched(shot), pair.names)
                name = f"{DIFFERENCES_FOLDER}/{number:02d}-{file.stem[:60]}.jpg"
                folder.write(name, [data])
                yield output / name

"""The `compare` job."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from yoloconv.commands.compare.causes import diagnose
from yoloconv.commands.compare.journals import is_journal, read_journal
from yoloconv.commands.compare.options import CompareOptions
from yoloconv.commands.compare.pair import Pair
from yoloconv.commands.compare.program import ProgramImage
from yoloconv.commands.compare.result import Comparison, ImageDifference
from yoloconv.commands.compare.side_by_side import Half, as_jpeg, halves, side_by_side
from yoloconv.commands.compare.sides import ImageKey, Side
from yoloconv.darknet.written_paths import find_written
from yoloconv.detection.batch import Monitor
from yoloconv.detection.detector import Detector, pipeline_of
from yoloconv.detection.pipeline import Pipeline
from yoloconv.detection.results.folder import owned
from yoloconv.detection.threads import ThisMachine
from yoloconv.errors import UsageError, YoloconvError, inform, recording_warnings
from yoloconv.files import is_file
from yoloconv.html_page import HtmlPage, data_address
from yoloconv.images.image_files import read_geometry, read_image
from yoloconv.images.image_set import ImageSet
from yoloconv.images.items import Source
from yoloconv.images.sources import find_sources
from yoloconv.models.scopes import NOT_FOR_RESULTS, options_for
from yoloconv.options.declarations import keywords_of, refuse_options
from yoloconv.options.keywords import takes
from yoloconv.options.models import ModelOptions
from yoloconv.options.runs import Sampling
from yoloconv.progress import Progress, if_staged
from yoloconv.result_names import DIFFERENCES_FOLDER, JOURNAL_FILE

_REPORTED = 12  # images
_TRIED = 24  # images, on which the cause is looked for


@takes(CompareOptions)
def compare(options: CompareOptions) -> Comparison:
    """Whether two sides find the same objects in `pictures`.

    A side is a model, a `Detector`, a result folder, a file with a line of JSON for each image, or Darknet's JSON.
    Where a model and a program's output differ, the result has the `cause`. A difference gives `passed=False`, and
    no error. `output` is a folder for the worst images, side by side, and `report` an HTML file to write.
    """
    page = None if options.report is None else HtmlPage(options.report, "commands/compare/report.html")
    given = options.first, options.second
    if all(is_journal(each) or isinstance(each, Detector) for each in given):
        refuse_options(options, "neither side is a model's file", *NOT_FOR_RESULTS)
    journals = {n: read_journal(Path(each), options.progress) for n, each in enumerate(given) if is_journal(each)}
    sources = _sources(options, list(journals.values()), is_needed=len(journals) < 2)
    detectors = {n: detector_for(each, options, sources) for n, each in enumerate(given) if n not in journals}
    with recording_warnings() as heard:
        sides = journals | {n: run_model(detector, sources, options) for n, detector in detectors.items()}
    leader = max(range(2), key=lambda side: (side in detectors, sides[side].names is not None))
    pair = Pair([sides[0], sides[1]], leader, sources, options)
    result = pair.compared(heard)
    if not result.checks[0].passed and result.worst and len(detectors) == 1:
        at_size = partial(_at_size, given[leader], options, sources)
        result = _explained(result, pair, pipeline_of(detectors[leader]), at_size, 1 - leader, options.progress)
    if options.output is not None:
        result = replace(result, drawn=tuple(_drawn(result.worst, pair, Path(options.output))))
        undrawn = len(result.worst) - len(result.drawn)
        if undrawn:
            inform(f"{undrawn} of the worst images cannot be drawn. Video frames and missing files are left out.")
    if page:
        _write_report(page, result, pair)
    return result


def _sources(options: CompareOptions, journals: Sequence[Side], is_needed: bool) -> list[Source]:
    """The images on this machine."""
    if options.pictures:
        output = None if options.output is None else Path(options.output)
        sources = find_sources(options.pictures, output, progress=options.progress)
        if live := next((source for source in sources if source.address), None):
            raise UsageError(f"{live.path} is a URL or a camera, and compare takes files.", "Save the images first.")
        return sources
    is_needed = is_needed or options.output is not None or all(side.is_relative for side in journals)
    if is_needed or options.report is not None:
        for side in journals:
            home = Path(side.title) / JOURNAL_FILE if Path(side.title).is_dir() else Path(side.title)
            files = find_written(list(dict.fromkeys(image_key.path for image_key in side.image_keys)), home)
            if found := [file for file in files if is_file(file)]:
                return find_sources(found)
    if is_needed:
        raise UsageError("no images were given, and none that a side lists was found.", "Add their folder.")
    return []


def _at_size(model: object, options: CompareOptions, sources: Sequence[Source], side: int) -> Pipeline | None:
    if isinstance(model, Detector):
        return None
    try:
        return pipeline_of(detector_for(model, replace(options, size=side), sources))
    except YoloconvError:  # its size is fixed
        return None


def _explained(
    result: Comparison,
    pair: Pair,
    pipeline: Pipeline,
    at_size: Callable[[int], Pipeline | None],
    side: int,
    progress: Progress | None,
) -> Comparison:
    """The result with the cause of the difference, if one is found. `side` is the program's."""
    description = pipeline.description
    if description.is_classifier or pipeline.settings.tiles:
        return result
    image_keys = dict.fromkeys(
        [*(ImageKey(each.image, each.frame) for each in result.worst), *pair.image_keys[:_TRIED]]
    )
    photos = []
    for image_key in list(image_keys)[:_TRIED]:
        if (file := pair.file_of(image_key)) and (geometry := read_geometry(file)):
            pixels = read_image(file, description.channels, pipeline.max_pixels)
            photos.append(ProgramImage(pixels, geometry[1], pair.found_in(image_key, side, geometry[0])))
    if not photos:
        return result
    recorded_wh = pair.sides[side].input_wh
    if recorded_wh and recorded_wh != pipeline.model.size_wh:
        cause = "it ran at an input size of {}x{}, and the model at {}x{}".format(*recorded_wh, *pipeline.model.size_wh)
        return replace(result, candidates=(cause,), explanation="Its run file says so. Run both at one --size.")
    inform(f"{result.failure} Looking for the cause.")
    found = diagnose(pipeline, at_size, photos, pair.sides[side].lowest_score, pair.tolerance, progress)
    return replace(result, **found._asdict())


def _both_halves(worst: Sequence[ImageDifference], pair: Pair) -> Iterator[tuple[int, Path, list[Half]]]:
    """With each image's place among the worst. Those that are not on this machine are left out."""
    for number, each in enumerate(worst):
        image_key = ImageKey(each.image, each.frame)
        if file := pair.file_of(image_key):
            yield number, file, list(halves(read_image(file), *pair.matched(image_key), pair.names))


def _drawn(worst: Sequence[ImageDifference], pair: Pair, output: Path) -> Iterator[Path]:
    titles = [Path(side.title).name for side in pair.sides]
    with owned(output) as folder:
        folder.shelve(DIFFERENCES_FOLDER)
        for number, file, both in _both_halves(worst, pair):
            name = f"{DIFFERENCES_FOLDER}/{number + 1:02d}-{file.stem[:60]}.jpg"
            folder.write(name, [as_jpeg(side_by_side(both, titles))])
            yield output / name


def _write_report(page: HtmlPage, result: Comparison, pair: Pair) -> None:
    drawn = {
        number: [(data_address(as_jpeg(half.pixels, 70), "image/jpeg"), list(half.differing)) for half in both]
        for number, _, both in _both_halves(result.worst[:_REPORTED], pair)
    }
    titles = [side.title for side in pair.sides]
    page.write(result=result, titles=titles, tolerance=pair.tolerance, worst=result.worst[:_REPORTED], drawn=drawn)


def detector_for(model: object, options: CompareOptions, sources: Sequence[Source]) -> Detector:
    """Each side takes the options that apply to its kind of file, so weights can be compared with their export."""
    if isinstance(model, Detector):
        return model
    assert isinstance(model, str | os.PathLike)
    models = [each for each in (options.first, options.second) if not is_journal(each)]
    keywords = keywords_of(options_for(model, models, options), ModelOptions)
    images = ImageSet.of(source.path for source in sources)
    progress = if_staged(options.progress)
    return Detector(model, size=options.size, images=images, progress=progress, **keywords)


def run_model(detector: Detector, sources: Sequence[Source], options: CompareOptions) -> Side:
    pipeline = pipeline_of(detector)
    side = Side(pipeline.model.label, detector.names, pipeline.settings.thresholds)
    machine = ThisMachine(pipeline, Sampling(), options.workers, options.batch)
    monitor = Monitor(len(sources), if_staged(options.progress), Path(side.title).name)
    with closing(machine.stream(sources)) as items:
        for item in monitor.readable(items):
            assert item.detections is not None
            found = (each for each in item.detections if not each.name.startswith("dont_show"))
            objects = (((each.class_id, each.name), each.score, each.box) for each in found)
            side.add(ImageKey(item.source.path, item.frame), item.detections.image_wh, objects)
    side.unread = monitor.failures
    return side

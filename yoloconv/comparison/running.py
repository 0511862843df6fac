"""Open a side that is a model, and run it."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from yoloconv.batch.threads import ThisMachine
from yoloconv.comparison.sides import Shot, Side
from yoloconv.detection.detector import Detector, pipeline_of
from yoloconv.errors import warn
from yoloconv.importing.identify import identify, open_export
from yoloconv.options.comparing import CompareOptions
from yoloconv.options.declaring import keywords_of
from yoloconv.options.models import ModelOptions
from yoloconv.options.reading import ReadingOptions
from yoloconv.options.running import Sampling
from yoloconv.progress import Staged, shown
from yoloconv.sources.items import Source
from yoloconv.sources.some import some_pictures

_FOR_OTHER_TOOLS = ("weights", "input_range", "channel_order")


def detector_for(model: object, options: CompareOptions, sources: Sequence[Source]) -> Detector:
    """Each side takes the options that apply to its kind of file, so weights can be compared with their export."""
    if isinstance(model, Detector):
        return model
    assert isinstance(model, str | os.PathLike)
    keywords = keywords_of(options, ModelOptions)
    is_export = identify(model).known().kind == "export"
    is_ours = is_export and open_export(model).description is not None
    if is_ours or not is_export:
        keywords |= dict.fromkeys(_FOR_OTHER_TOOLS)
    if is_ours:
        keywords |= dict.fromkeys(["cfg", *keywords_of(options, ReadingOptions)])
    images = some_pictures(source.path for source in sources)
    progress = options.progress if isinstance(options.progress, Staged) else None
    return Detector(model, size=options.size, images=images, progress=progress, **keywords)


def run_model(detector: Detector, sources: Sequence[Source], options: CompareOptions) -> Side:
    pipeline = pipeline_of(detector)
    side = Side(pipeline.model.label, detector.names, pipeline.settings.thresholds)
    machine = ThisMachine(pipeline, Sampling(), options.workers, options.batch)
    with closing(machine.stream(sources)) as items:
        for item in shown(items, len(sources), options.progress, Path(side.title).name, "image"):
            if item.detections is None:
                warn(f"Check this file, which was skipped. {item.error}")
                continue
            found = (each for each in item.detections if not each.name.startswith("dont_show"))
            objects = (((each.class_id, each.name), each.score, each.box) for each in found)
            side.add(Shot(item.source.path, item.frame), item.detections.image_wh, objects)
    return side

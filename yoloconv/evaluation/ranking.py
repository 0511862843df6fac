"""Score several models, or one at several sizes, and find the best."""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from yoloconv.choices import EVALUATION_THRESHOLD
from yoloconv.detection.detector import Detector
from yoloconv.errors import CfgError, ModelError, WeightsError, YoloconvError, recording_warnings
from yoloconv.evaluation.checkpoints import find_checkpoints
from yoloconv.evaluation.figures import Evaluation, Standings
from yoloconv.evaluation.intervals import Difference, differences_from_best
from yoloconv.evaluation.job import evaluate
from yoloconv.evaluation.report import Report
from yoloconv.files import is_file
from yoloconv.importing.anchors import asks_to_measure
from yoloconv.importing.identify import identify, is_export_folder, open_export
from yoloconv.options.declaring import keywords_of, takes
from yoloconv.options.evaluating import RankOptions, ScoringOptions
from yoloconv.options.models import ModelOptions
from yoloconv.options.reading import reading_flags
from yoloconv.options.values import SizeWH, size_wh
from yoloconv.progress import LabelledProgress, Staged
from yoloconv.sources.some import some_pictures


@dataclass(frozen=True)
class RankedModel:
    """It has either an `evaluation` or an `error`."""

    label: str
    model: str
    size_wh: SizeWH | None
    evaluation: Evaluation | None = None
    error: str | None = None
    difference: Difference | None = None  # from the best


@dataclass(frozen=True)
class Ranking:
    entries: tuple[RankedModel, ...]  # in the order given, and a folder's in the order of training
    best: RankedModel | None  # None for a single model, and where none found anything
    convert_command: str  # for the best, if that is no export yet
    is_comparison: bool
    compares_sizes: bool
    remark: str = ""  # on how the best was chosen, where the figures alone do not show that
    too_weak: tuple[RankedModel, ...] = ()  # those below `min_map50`

    @property
    def is_complete(self) -> bool:
        """Whether every model was scored on every picture."""
        return all(entry.evaluation and not entry.evaluation.failures for entry in self.entries)

    def to_list(self) -> list[dict[str, Any]]:
        listed = []
        for entry in self.entries:
            values: dict[str, Any] = {"model": entry.model}
            if self.compares_sizes:
                values["size"] = entry.size_wh
            values |= entry.evaluation.to_dict() if entry.evaluation else {"error": entry.error}
            if self.is_comparison:
                values["is_best"] = entry is self.best
                gap = entry.difference
                values["difference"] = gap and asdict(gap) | {"is_clear": gap.is_clear}
            listed.append(values)
        return listed


@takes(RankOptions)
def rank(options: RankOptions) -> Ranking:
    """Measure each of `models` at each of `sizes`, as `evaluate` measures one. A training's folder stands for its
    checkpoints. The keywords of a `Detector` apply to all of them.

    Among several, a model that cannot be read gets an `error`, and the others are still scored.
    """
    report = None if options.report is None else Report(options.report)
    given = [options.models] if isinstance(options.models, str | os.PathLike) else list(options.models)
    folders = [model for model in given if Path(model).is_dir() and not is_export_folder(Path(model))]
    models: list[str] = []
    for model in given:
        models += map(str, find_checkpoints(model) if model in folders else [model])
    sizes = list(dict.fromkeys(map(size_wh, options.sizes))) or [None]
    trials = list(dict.fromkeys(_trials(models, sizes)))
    is_comparison = len(set(models)) * len(sizes) > 1 or bool(folders)

    with recording_warnings() as warnings:
        entries = _scored_in_turn(trials, options) if is_comparison else [_scored(trials[0], options)]
    results = {entry.label: entry.evaluation for entry in entries if entry.evaluation}
    standings = Standings.of(results)
    differences = differences_from_best(results, standings)
    entries = [replace(entry, difference=differences.get(entry.label)) for entry in entries]
    best = next((entry for entry in entries if is_comparison and entry.label == standings.best), None)
    command = _convert_command(best, options) if best else ""
    if report:
        report.write(
            {entry.label: entry.evaluation or str(entry.error) for entry in entries},
            checkpoints=len(given) == len(folders) == len(sizes) == 1,
            command=options.command,
            warnings=warnings,
            convert_command=command,
        )
    remark = str(standings) if standings.is_narrowed else ""
    held = [best] if folders and best else entries  # a training's early checkpoints are meant to be weak
    too_weak = tuple(
        each for each in held if each.evaluation and 100 * each.evaluation.map50 < (options.min_map50 or 0)
    )
    return Ranking(tuple(entries), best, command, is_comparison, len(sizes) > 1, remark, too_weak)


def _trials(models: Sequence[str], sizes: Sequence[SizeWH | None]) -> Iterator[RankedModel]:
    for model in models:
        if any(sizes) and len(models) * len(sizes) > 1 and _has_one_size(model):
            yield RankedModel(model, model, None)
        elif len(sizes) == 1:
            yield RankedModel(model, model, sizes[0])
        else:
            for size in filter(None, sizes):
                yield RankedModel(f"{model} at {size[0]}x{size[1]}", model, size)


def _has_one_size(model: str) -> bool:
    try:
        if identify(model).kind != "export":
            return False
        file = open_export(model)
        if file.description:
            return not file.description.size_step
        shapes = [tensor.shape or () for tensor in file.format.summarize(Path(model), False).inputs]
    except YoloconvError:  # it is reported in its turn
        return False
    return any(len(shape) == 4 and all(shape[1:]) for shape in shapes)


def _scored_in_turn(trials: Sequence[RankedModel], options: RankOptions) -> list[RankedModel]:
    entries = []
    errors = []
    for number, trial in enumerate(trials, 1):
        label = f"{number}/{len(trials)} {Path(trial.label).name}"
        progress = LabelledProgress(options.progress, label) if options.progress else None
        try:
            entries.append(_scored(trial, replace(options, progress=progress)))
        except YoloconvError as error:
            entries.append(replace(trial, error=str(error)))
            errors.append(error)
    common = [error for error in errors if not isinstance(error, WeightsError | ModelError | CfgError)]
    if common and len(errors) == len(trials):  # it lies in the options or in the data set
        raise common[0]
    return entries


def _scored(trial: RankedModel, options: RankOptions) -> RankedModel:
    if options.threshold is None:
        options = replace(options, threshold=EVALUATION_THRESHOLD)
    detector = Detector(
        trial.model,
        size=trial.size_wh,
        images=some_pictures(options.images, options.labels),
        progress=options.progress if isinstance(options.progress, Staged) else None,  # a download has other units
        **keywords_of(options, ModelOptions),
    )
    scoring = keywords_of(replace(options, report=None), ScoringOptions)
    return replace(trial, evaluation=evaluate(detector, options.images, **scoring))


def _convert_command(best: RankedModel, options: RankOptions) -> str:
    if identify(best.model).kind in ("export", "cfg"):
        return ""
    assert best.evaluation and best.evaluation.evidence
    names = options.names or best.evaluation.evidence.names_file
    if names and not options.names and not (is_file(names) and Path(names).suffix != ".json"):
        names = None
    classes = options.classes
    if isinstance(classes, Iterable) and not isinstance(classes, str):
        classes = ",".join(map(str, classes))
    flags: dict[str, object] = {
        "--names": names,
        "--size": best.size_wh and "{}x{}".format(*best.size_wh),
        "--resize": options.resize,
        "--classes": classes,
        "--threshold": best.evaluation.best_threshold,
        "--images": options.images if asks_to_measure(options.anchors) else None,
    }
    words: list[object] = ["yoloconv", "convert", *filter(None, [options.cfg, best.model])]
    for flag, value in (flags | reading_flags(options)).items():
        if value is not None:
            words += [flag, value]
    return shlex.join(map(str, words))

"""Score several models, or one at several sizes, and find the best."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from yoloconv.commands.eval.checkpoints import find_checkpoints
from yoloconv.commands.eval.figures import Difference, Evaluation, Standings
from yoloconv.commands.eval.gates import Baseline, gated
from yoloconv.commands.eval.intervals import differences_from_best
from yoloconv.commands.eval.job import baseline_of, scored
from yoloconv.commands.eval.options import EvaluateOptions, RankOptions, ScoringOptions
from yoloconv.commands.eval.report import Report
from yoloconv.darknet.names import names_files, numbered_names
from yoloconv.detection.detector import Detector
from yoloconv.errors import CfgError, Message, ModelError, UsageError, WeightsError, YoloconvError, recording_warnings
from yoloconv.files import Paths, StrPath, glob_matches, is_file
from yoloconv.images.image_set import ImageSet
from yoloconv.importing.companion_files import beside
from yoloconv.importing.identify import identify, is_export_folder, open_export
from yoloconv.importing.recipe.given_anchors import asks_to_measure
from yoloconv.models.scopes import options_for
from yoloconv.options.declarations import NOT_FOR_OUR_EXPORTS, given_in, keywords_of
from yoloconv.options.keywords import takes
from yoloconv.options.models import ModelOptions
from yoloconv.options.values import SizeWH, size_wh
from yoloconv.options.weights import import_flags
from yoloconv.progress import LabelledProgress, if_staged
from yoloconv.shell import command_line
from yoloconv.verdict import Check, Checked, verdict_keys
from yoloconv.words import plural


@dataclass(frozen=True)
class RankedModel(Checked):
    """It has either an `evaluation` or an `error`."""

    label: str
    model: str
    size_wh: SizeWH | None
    evaluation: Evaluation | None = None
    fault: Message | None = None
    difference: Difference | None = None  # from the best

    @property
    def error(self) -> str | None:
        return str(self.fault) if self.fault else None

    @property
    def checks(self) -> tuple[Check, ...]:
        if self.evaluation is None:
            assert self.fault
            return (Check.none_of("model", [self.fault], ""),)
        return self.evaluation.checks


@dataclass(frozen=True)
class Ranking(Checked):
    entries: tuple[RankedModel, ...]  # in the order given, and a folder's in the order of training
    best: RankedModel | None  # None for a single model, and where none found anything
    convert_command: str  # for the best, if that is no export yet
    is_comparison: bool
    compares_sizes: bool
    remark: str = ""  # on how the best was chosen, where the figures alone do not show that

    @property
    def checks(self) -> tuple[Check, ...]:
        """Those of all the entries, each with its model's name."""
        checks = []
        for entry in self.entries:
            prefix = "" if entry.model in (entry.error or "") else f"{entry.label}: "
            checks += [replace(check, text=prefix + check.text) for check in entry.checks]
        return tuple(checks)

    @property
    def too_weak(self) -> tuple[RankedModel, ...]:
        """Those below `min_map50`."""
        return tuple(
            entry
            for entry in self.entries
            if any(check.name.startswith(("mAP50", "AP50")) and not check.passed for check in entry.checks)
        )

    def to_list(self) -> list[dict[str, Any]]:
        listed = []
        for entry in self.entries:
            values: dict[str, Any] = {"model": entry.model}
            if self.compares_sizes:
                values["size"] = entry.size_wh
            if entry.evaluation is None:
                values |= {"error": entry.error} | verdict_keys(entry)
            else:
                values |= entry.evaluation.to_dict()
            if self.is_comparison:
                values["is_best"] = entry is self.best
                gap = entry.difference
                values["difference"] = gap and asdict(gap) | {"is_clear": gap.is_clear}
            listed.append(values)
        return listed

    def __repr__(self) -> str:
        best = f", the best is {self.best.label}" if self.best else ""
        return f"<Ranking of {plural(len(self.entries), 'model')}: passed={self.passed}{best}>"


@takes(RankOptions)
def rank(options: RankOptions) -> Ranking:
    """Measure each of `models` at each of `sizes`, as `evaluate` measures one. A training's folder stands for its
    checkpoints. The keywords of a `Detector` apply to all of them.

    Among several, a model that cannot be read gets an `error`, and the others are still scored.
    """
    report = None if options.report is None else Report(options.report)
    given = list(_expanded(options.models))
    if options.cfg is None and [Path(model).suffix.lower() for model in given[:2]] == [".cfg", ".weights"]:
        options = replace(options, cfg=given.pop(0))  # as `convert` takes them
    folders = {
        model: list(map(str, find_checkpoints(model)))
        for model in given
        if Path(model).is_dir() and not is_export_folder(Path(model))
    }
    models = [each for model in given for each in folders.get(model, [str(model)])]
    sizes = list(dict.fromkeys(map(size_wh, options.sizes))) or [None]
    trials = list(dict.fromkeys(_trials(models, sizes)))
    is_comparison = len(set(models)) * len(sizes) > 1 or bool(folders)

    with recording_warnings() as warnings:
        baseline = _baseline(models, options)
        if is_comparison:
            entries = _scored_in_turn(trials, options)
        else:
            entries = [_scored(trials[0], _options_for(models[0], models, options))]
    held = {entry.label for entry in entries if entry.model in [str(model) for model in given]}
    for checkpoints in folders.values():
        held |= _best_of([entry for entry in entries if entry.model in checkpoints])
    entries = [_judged(entry, entry.label in held, options, baseline) for entry in entries]
    results = _results(entries)
    standings = Standings.of(results)
    differences = differences_from_best(results, standings)
    entries = [replace(entry, difference=differences.get(entry.label)) for entry in entries]
    best = next((entry for entry in entries if is_comparison and entry.label == standings.best), None)
    command = _convert_command(best, _options_for(best.model, models, options)) if best else ""
    if report:
        report.write(
            {entry.label: results.get(entry.label, str(entry.error)) for entry in entries},
            checkpoints=len(given) == len(folders) == len(sizes) == 1,
            command=options.command,
            warnings=map(str, warnings),
            convert_command=command,
        )
    remark = str(standings) if standings.is_narrowed else ""
    return Ranking(tuple(entries), best, command, is_comparison, len(sizes) > 1, remark)


def _results(entries: Iterable[RankedModel]) -> dict[str, Evaluation]:
    return {entry.label: entry.evaluation for entry in entries if entry.evaluation is not None}


def _best_of(entries: Sequence[RankedModel]) -> set[str]:
    """Its label, or all of them where none found anything."""
    results = _results(entries)
    best = Standings.of(results).best
    return {best} if best else set(results)


def _judged(entry: RankedModel, is_held: bool, options: RankOptions, baseline: Baseline | None) -> RankedModel:
    """A training's early checkpoints are meant to be weak, and to draw poor boxes. They need only be scored whole."""
    if entry.evaluation is None:
        return entry
    if is_held:
        return replace(entry, evaluation=gated(entry.evaluation, options, baseline))
    checks = tuple(check for check in entry.checks if check.name != "anchors")
    return replace(entry, evaluation=replace(entry.evaluation, checks=checks))


def _expanded(models: Paths) -> Iterator[StrPath]:
    for model in [models] if isinstance(models, str | os.PathLike) else models:
        if os.path.lexists(model) or not re.search(r"[*?[]", os.fspath(model)):
            yield model
        elif matches := glob_matches(Path(model)):
            yield from matches
        elif re.search(r"[*?]", os.fspath(model)):
            raise UsageError(f"{model}: no file matches this pattern.", "Check the path.")
        else:  # a TensorFlow checkpoint's prefix is no file, and may hold brackets
            yield model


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
            own = _options_for(trial.model, [each.model for each in trials], options)
            entries.append(_scored(trial, replace(own, progress=progress)))
        except YoloconvError as error:
            entries.append(replace(trial, fault=error.message))
            errors.append(error)
    common = [error for error in errors if not isinstance(error, WeightsError | ModelError | CfgError)]
    if common and len(errors) == len(trials):  # it lies in the options or in the data set
        raise common[0]
    return entries


def _options_for(model: object, models: Sequence[str], options: RankOptions) -> RankOptions:
    return options_for(model, [*models, *filter(None, [options.baseline])], options)


def _scored(trial: RankedModel, options: RankOptions) -> RankedModel:
    detector = _detector(trial.model, trial.size_wh, options)
    return replace(trial, evaluation=scored(detector, _scoring(detector, options)))


def _baseline(models: Sequence[str], options: RankOptions) -> Baseline | None:
    """It is run as it ships: at its own size, and with its own cfg and names if it has any."""
    model = options.baseline
    if model is None:
        return None
    if isinstance(model, Detector):
        return baseline_of(model, _scoring(model, options))
    own = replace(_options_for(model, models, options), resize=None, names=None)
    are_options_for_others = any(identify(each).kind != "export" for each in models)
    if are_options_for_others and identify(model).kind != "export" and beside(Path(model), ".cfg"):
        own = replace(own, **{option.name: option.default for option in given_in(own, *NOT_FOR_OUR_EXPORTS)})
    detector = _detector(model, None, replace(own, classes=None))
    if options.classes is not None or options.names is not None:
        is_unnamed = detector.names == numbered_names(len(detector.names))
        detector = _detector(model, None, replace(own, names=options.names if is_unnamed else None))
    return baseline_of(detector, _scoring(detector, own))


def _detector(model: StrPath, size: SizeWH | None, options: RankOptions) -> Detector:
    return Detector(
        model,
        size=size,
        images=ImageSet.of(options.images, options.labels),
        progress=if_staged(options.progress),  # a download has other units
        **keywords_of(options, ModelOptions),
    )


def _scoring(detector: Detector, options: RankOptions) -> EvaluateOptions:
    return EvaluateOptions(detector, options.images, **keywords_of(options, ScoringOptions))


def _convert_command(best: RankedModel, options: RankOptions) -> str:
    if identify(best.model).kind in ("export", "cfg"):
        return ""
    assert best.evaluation is not None
    assert best.evaluation.evidence
    names = next(iter(names_files(options.names)[1:]), None) if options.names is not None else None
    labels_names = best.evaluation.evidence.names_file
    if names is None and labels_names and is_file(labels_names) and Path(labels_names).suffix != ".json":
        names = labels_names
    classes = options.classes
    if isinstance(classes, Iterable) and not isinstance(classes, str):
        classes = ",".join(map(str, classes))
    flags: dict[str, object] = {
        "--names": names,
        "--size": best.size_wh and "{}x{}".format(*best.size_wh),
        "--resize": options.resize,
        "--classes": classes,
        "--threshold": best.evaluation.thresholds or best.evaluation.best_threshold,
        "--images": options.images if asks_to_measure(options.anchors) else None,
    }
    words: list[object] = ["yoloconv", "convert", *filter(None, [options.cfg, best.model])]
    for flag, value in (flags | import_flags(options)).items():
        if value is not None:
            words += [flag, value]
    return command_line(words)

"""Match a data set's classes with a model's."""

from collections import Counter
from collections.abc import Iterable, Sequence

from yoloconv.darknet.names import numbered_names, plain_name
from yoloconv.datasets.truths import Dataset
from yoloconv.errors import LabelError, warn

_MOSTLY = 0.75


def match_classes(dataset: Dataset, model: Sequence[str]) -> dict[int, int]:
    """The model's number for each class of the set that it has."""
    names = dataset.names
    if names is None:
        return {number: number for number in range(len(model))}
    theirs = list(map(plain_name, names))
    ours = list(map(plain_name, model))
    label = dataset.named_by
    by_name = {number: ours.index(name) for number, name in enumerate(theirs) if name in ours}
    in_order = {number: number for number in range(len(names))}
    if theirs == ours:
        return in_order
    twice = [names[number] for number in by_name if ours.count(theirs[number]) > 1]
    if twice:
        raise LabelError(f"{label}: its class {twice[0]!r} is the name of two of the model's. Give other --names.")
    counts = Counter(truth.class_id for own in dataset.truths for truth in own)
    is_in_place = len(names) == len(model) and all(number == own for number, own in by_name.items())
    if is_in_place and len(by_name) >= _MOSTLY * len(names):
        pairs = (
            f"{name} = {own}"
            for number, (name, own) in enumerate(zip(names, model, strict=True))
            if number not in by_name
        )
        warn(
            f"{label}: has the model's classes in their order, so those of another name are paired by order: "
            f"{_some(pairs).lower()}."
        )
        return in_order
    if not by_name:
        if len(names) > len(model):
            raise LabelError(
                f"{label}: its class {names[0]!r} is not a class of the model, nor is any other, and its {len(names)} "
                f"classes cannot be paired with {len(model)} by order. Give names that match with --names."
            )
        pairs = (f"{name} = {own}" for name, own in zip(names, model, strict=False))
        warn(
            f"{label}: no name is one of the model's, so the classes are paired by order: {_some(pairs)}. If that is "
            "wrong, give --names."
        )
        by_name = in_order
    if unknown := [number for number in counts if number not in by_name]:
        listed = _some(f"{names[number]} ({counts[number]})" for number in unknown)
        warn(
            f"{label}: objects of classes that the model lacks are left out: {listed}. If it only calls them "
            "otherwise, give --names."
        )
    if others := [name for number, name in enumerate(model) if number not in by_name.values()]:
        warn(f"{label}: does not have {len(others)} of the model's classes, which are left out: {_some(others)}.")
    return by_name


def names_to_show(dataset: Dataset, model: tuple[str, ...]) -> tuple[str, ...]:
    """The set's, for a model that has none."""
    return (
        (*dataset.names, *model[len(dataset.names) :])[: len(model)]
        if dataset.names and model == numbered_names(len(model))
        else model
    )


def _some(texts: Iterable[str], most: int = 20) -> str:
    listed = list(texts)
    if len(listed) > most:
        listed[most:] = ["..."]
    return ", ".join(listed)

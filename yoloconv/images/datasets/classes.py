"""Match a data set's classes with a model's."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches

from yoloconv.darknet.names import numbered_names, plain_name
from yoloconv.errors import GapWarning, LabelError, Message, inform, warn
from yoloconv.images.datasets.truths import Dataset
from yoloconv.words import plural

_MOSTLY = 0.75


def match_classes(dataset: Dataset, model: Sequence[str], model_label: str = "the model") -> dict[int, int]:
    """The model's number for each class of the set that it has."""
    names = dataset.names
    if names is None:
        return {number: number for number in range(len(model))}
    theirs = list(map(plain_name, names))
    ours = list(map(plain_name, model))
    label = dataset.origin.names
    by_name = {number: ours.index(name) for number, name in enumerate(theirs) if name in ours}
    in_order = {number: number for number in range(len(names))}
    if theirs == ours:
        return in_order
    twice = [names[number] for number in by_name if ours.count(theirs[number]) > 1]
    if twice:
        raise LabelError(f"{label}: its class {twice[0]!r} is the name of two of the model's.", "Give other --names.")
    counts = Counter(truth.class_id for own in dataset.truths for truth in own)
    is_in_place = (
        dataset.has_order and len(names) == len(model) and all(number == own for number, own in by_name.items())
    )
    if is_in_place and len(by_name) >= _MOSTLY * len(names):
        pairs = (
            f"{name} = {own}"
            for number, (name, own) in enumerate(zip(names, model, strict=True))
            if number not in by_name
        )
        warn(
            f"{label} has the classes of {model_label} in their order, so those of another name are paired by order: "
            f"{_some(pairs).lower()}.",
            "Check these pairs of classes.",
            GapWarning,
        )
        return in_order
    if not by_name:
        by_name = _by_number(dataset, names, model, model_label)
    if unknown := [number for number in counts if number not in by_name]:
        listed = _some(f"{names[number]} ({counts[number]})" for number in unknown)
        warn(
            f"{label}: objects of classes that {model_label} lacks are left out: {listed}.",
            "Give --names if the model only calls them otherwise.",
        )
    return by_name


def unscored(
    dataset: Dataset, model: Sequence[str], numbers: Mapping[int, int], asked: Collection[int] | None
) -> list[Message]:
    """A message on each class that was to be scored, and is not. `asked` has those of the model that were chosen."""
    counts = Counter(truth.class_id for own in dataset.truths for truth in own)
    names = dataset.names or numbered_names(max(counts, default=0) + 1)
    others = [names[number] for number in counts if number not in numbers]
    if asked is not None:
        scored = {numbers[number] for number in counts if number in numbers}
        return [
            Message(
                f"The class {model[number]!r} of --classes has no labelled object.{_nearest(model[number], others)}",
                "Correct the names, or drop it from --classes.",
            )
            for number in asked
            if number not in scored
        ]
    spare = [name for number, name in enumerate(model) if number not in numbers.values()]
    return [
        Message(
            f"The model has no class {names[number]!r}, of which the labels hold {plural(count, 'object')}."
            f"{_nearest(names[number], spare)}",
            "Correct the names, or choose the classes to score with --classes.",
        )
        for number, count in counts.most_common()
        if number not in numbers
    ]


def _nearest(name: str, others: Sequence[str]) -> str:
    near = get_close_matches(name, others, 1)
    return f" Is it {near[0]!r}?" if near else ""


def left_out(model: Sequence[str], numbers: Mapping[int, int]) -> str:
    """A sentence on the model's classes that the set lacks, if it lacks any."""
    others = [name for number, name in enumerate(model) if number not in numbers.values()]
    if not others:
        return ""
    return f"The set lacks {len(others)} of the model's classes, which are left out: {_some(others, 8)}"


def _by_number(dataset: Dataset, names: Sequence[str], model: Sequence[str], model_label: str) -> dict[int, int]:
    """Match classes by their numbers, which is right only if one side has no real names."""
    if all(name.isdecimal() and int(name) < len(model) for name in names):
        return {number: int(name) for number, name in enumerate(names)}
    has_order = dataset.has_order or len(model) == 1
    is_unnamed = tuple(model) == numbered_names(len(model)) or tuple(names) == numbered_names(len(names))
    if not (is_unnamed and has_order and len(names) <= len(model)):
        raise LabelError(
            f"{dataset.origin.names}: its class {names[0]!r} is not a class of the model, nor is any other. "
            f"{model_label} has {_some(model, 5)}.",
            "Give it the set's names with --names, in the order of its training.",
        )
    pairs = (f"{name} = {own}" for name, own in zip(names, model, strict=False))
    inform(f"The classes of {model_label} are paired with the set's by number: {_some(pairs)}.")
    return {number: number for number in range(len(names))}


def names_to_show(dataset: Dataset, model: tuple[str, ...], numbers: Mapping[int, int]) -> tuple[str, ...]:
    """The model's class names, or the set's if it has none. `numbers` is what `match_classes` gave."""
    if not dataset.names or model != numbered_names(len(model)):
        return model
    named = {ours: dataset.names[theirs] for theirs, ours in numbers.items()}
    return tuple(named.get(number, name) for number, name in enumerate(model))


def _some(texts: Iterable[str], most: int = 20) -> str:
    listed = list(texts)
    if len(listed) > most:
        listed[most:] = ["..."]
    return ", ".join(listed)

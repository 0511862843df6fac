"""How each port names its tensors, from which their order in Darknet follows. Shapes alone would not tell it."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from yoloconv.choices import Trainer
from yoloconv.importing.readers.containers.contents import Contents, StoredTensor
from yoloconv.importing.recipe.ports import PORTS, Port

Unit = tuple[Any, ...]  # sorts in Darknet's order


@dataclass(frozen=True)
class Naming:
    pattern: str  # with the groups `scope` and `part`, and `norm` where a batch norm has names like a convolution's
    unit: Callable[[str], Unit | None]  # from the scope
    ports: Callable[[Collection[str]], tuple[Trainer, ...]]  # from a file's signs, the likeliest first
    harmless: str = "(?!)"
    missing: Callable[[Mapping[Unit, str]], Iterator[str]] = lambda units: iter(())
    by_index: bool = False  # the unit is Darknet's index of the layer


def _keras_unit(scope: str) -> Unit:
    kind, number = re.split(r"_(?=\d+$)|$", scope, maxsplit=1)
    return kind, int(number or 0)


def _index_unit(scope: str) -> Unit:
    return (int(re.sub(r"\D", "", scope)),)


def _keras_ports(signs: Collection[str]) -> tuple[Trainer, ...]:
    if "nested" in signs:
        return ("yolov3-tf2",)
    if "h5" in signs:
        return ("keras-yolo3",)
    return "hunglc007", "hunglc007-nearest", "pythonlessons"


def _ultralytics_ports(signs: Collection[str]) -> tuple[Trainer, ...]:
    if "best_fitness_ap50" in signs:
        return ("pytorch-yolov4",)
    return "ultralytics", "ultralytics-2019"


def _eriklindernoren_ports(signs: Collection[str]) -> tuple[Trainer, ...]:
    """ultralytics kept these names until August 2019. It never held anchors, and always saved under "model"."""
    if "anchors" in signs or "model" not in signs:
        return ("eriklindernoren",)
    if "best_fitness" in signs or "best_loss" in signs:
        return ("ultralytics-2019",)
    return "ultralytics-2019", "eriklindernoren"


def _keras_gaps(units: Mapping[Unit, str]) -> Iterator[str]:
    for kind, number in sorted(units):
        if (kind, number + 1) not in units and any(other[0] == kind and other[1] > number for other in units):
            yield f"{kind}_{number + 1}"


def _listed(pattern: str, scopes: Sequence[str], port: Trainer, harmless: str) -> Naming:
    places = {scope: (number,) for number, scope in enumerate(scopes)}
    return Naming(
        pattern, places.get, lambda _: (port,), harmless, lambda units: (s for s in scopes if places[s] not in units)
    )


def _yunyang_scopes() -> Iterator[str]:
    yield "darknet/conv0"
    for conv, first, end in ((1, 0, 1), (4, 1, 3), (9, 3, 11), (26, 11, 19), (43, 19, 23)):
        yield f"darknet/conv{conv}"
        yield from (f"darknet/residual{number}/conv{half}" for number in range(first, end) for half in (1, 2))
    for first, end, size in ((52, 57, "l"), (57, 63, "m"), (63, 69, "s")):
        yield from (*(f"conv{number}" for number in range(first, end)), f"conv_{size}obj_branch", f"conv_{size}bbox")


_BUBBLIIIING = (
    "backbone.conv1",
    "backbone.conv2",
    *(f"backbone.resblock_body{block}.conv{conv}" for block in (1, 2, 3) for conv in (1, 2, 3, 4)),
    "backbone.conv3",
    "conv_for_P5",
    "yolo_headP5.0",
    "yolo_headP5.1",
    "upsample.upsample.0",
    "yolo_headP4.0",
    "yolo_headP4.1",
)
_TORCH_PART = "(?P<part>weight|bias|running_mean|running_var)"
_TORCH_EXTRAS = r".*\b(num_batches_tracked|total_ops|total_params)"
_NORM_PARTS = "gamma|beta|moving_mean|moving_variance"
_TRAINING_STATE = r".*(/Adam(_\d)?|/Momentum|/ExponentialMovingAverage|beta[12]_power(_\d)?|global_step)"

_COUNTER = re.compile(r"(?i)step|epoch|iter|learning_rate|\blr\b|loss")
_MOST_WRAPPERS = 4

NAMINGS = (
    Naming(
        rf"(?:.*/)?(?P<scope>(?:conv2d|batch_normalization)(?:_\d+)?)/(?P<part>kernel|bias|{_NORM_PARTS})",
        _keras_unit,
        _keras_ports,
        _TRAINING_STATE,
        _keras_gaps,
    ),
    Naming(
        rf"(?P<scope>module_list\.\d+)\.(?:Conv2d|(?P<norm>BatchNorm2d))\.{_TORCH_PART}",
        _index_unit,
        _ultralytics_ports,
        _TORCH_EXTRAS,
        by_index=True,
    ),
    Naming(
        rf"(?P<scope>module_list\.\d+)\.(?:conv_\d+|(?P<norm>batch_norm_\d+))\.{_TORCH_PART}",
        _index_unit,
        _eriklindernoren_ports,
        rf"{_TORCH_EXTRAS}|.*\.yolo_\d+\.(anchors|anchor_grid)",
        by_index=True,
    ),
    Naming(
        rf"(?P<scope>models\.\d+)\.(?:conv\d+|(?P<norm>bn\d+))\.{_TORCH_PART}",
        _index_unit,
        lambda _: ("tianxiaomo",),
        _TORCH_EXTRAS,
        by_index=True,
    ),
    Naming(
        rf"(?P<scope>(?:conv|bnorm)_\d+)/(?P<part>kernel|bias|{_NORM_PARTS})",
        _index_unit,
        lambda _: ("experiencor", "experiencor-one-file", "imageai"),
        by_index=True,
    ),
    _listed(
        rf"(?P<scope>(?:backbone|conv_for|yolo_head|upsample).*?)\.(?:conv\.|(?P<norm>bn\.))?{_TORCH_PART}",
        _BUBBLIIIING,
        "bubbliiiing",
        _TORCH_EXTRAS,
    ),
    _listed(
        rf"(?P<scope>.*?)/(?:batch_normalization/)?(?P<part>weight|bias|{_NORM_PARTS})",
        list(_yunyang_scopes()),
        "yunyang1994",
        _TRAINING_STATE,
    ),
    Naming(
        rf"(?P<scope>detector/[\w-]+/Conv(?:_\d+)?)/(?:BatchNorm/)?(?P<part>weights|biases|{_NORM_PARTS})",
        lambda scope: ("darknet" not in scope, int(scope.partition("Conv_")[2] or 0)),
        lambda _: ("mystic123",),
        _TRAINING_STATE,
    ),
)
_PARTS = {
    **dict.fromkeys(("weight", "weights"), "kernel"),
    "biases": "bias",
    **dict.fromkeys(("moving_mean", "running_mean"), "mean"),
    **dict.fromkeys(("moving_variance", "running_var"), "variance"),
}


def place_of(name: str, naming: Naming) -> tuple[Unit, str, str] | None:
    """The unit, its scope, and which it is of kernel, bias, gamma, beta, mean and variance."""
    match = re.fullmatch(naming.pattern, name) if len(name) < 500 else None
    if not match or (unit := naming.unit(match["scope"])) is None:
        return None
    in_norm = {"weight": "gamma", "bias": "beta"} if match.groupdict().get("norm") else {}
    return unit, match["scope"], (_PARTS | in_norm).get(match["part"], match["part"])


def best_naming(tensors: Mapping[str, StoredTensor]) -> tuple[Naming, dict[str, StoredTensor]]:
    """The naming that places the most tensors, and the tensors without any wrapper's prefix."""
    shared = os.path.commonprefix([name.split(".")[:-1] for name in tensors])  # noqa: RUF071 (of lists)
    trials = []
    for depth in range(min(len(shared), _MOST_WRAPPERS) + 1):
        renamed = {name.split(".", depth)[depth]: tensor for name, tensor in tensors.items()}
        for naming in NAMINGS:
            placed = sum(place_of(name, naming) is not None for name in renamed)
            trials.append((placed, naming, renamed))
    _, naming, renamed = max(trials, key=lambda trial: trial[0])
    return naming, renamed


def unexplained(tensors: Mapping[str, StoredTensor], naming: Naming) -> list[str]:
    """The tensors that belong to no layer and may matter. A single whole number is only a counter."""
    return [
        name
        for name, tensor in tensors.items()
        if not (place_of(name, naming) or re.fullmatch(naming.harmless, name) or _is_counter(name, tensor))
    ]


def _is_counter(name: str, tensor: StoredTensor) -> bool:
    return not tensor.shape and (tensor.is_integer or bool(_COUNTER.search(name)))


def ports_of(contents: Contents, naming: Naming) -> tuple[Port, ...]:
    signs = set(contents.signs)
    if any(name.endswith(".anchors") for name in contents.tensors):
        signs.add("anchors")
    return tuple(PORTS[name] for name in naming.ports(signs))

"""How each port names its tensors, from which their order in Darknet follows. Shapes alone would not tell it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from yoloconv.choices import Trainer

Unit = tuple[Any, ...]  # sorts in Darknet's order


@dataclass(frozen=True)
class Naming:
    pattern: str  # with the groups `scope` and `part`, and `norm` where a batch norm has names like a convolution's
    unit: Callable[[str], Unit | None]  # from the scope
    port: Callable[[str], Trainer]  # from the container's form
    harmless: str = "(?!)"
    missing: Callable[[Mapping[Unit, str]], Iterator[str]] = lambda units: iter(())
    by_index: bool = False  # the unit is Darknet's index of the layer


def _keras_unit(scope: str) -> Unit:
    kind, number = re.split(r"_(?=\d+$)|$", scope, maxsplit=1)
    return kind, int(number or 0)


def _keras_gaps(units: Mapping[Unit, str]) -> Iterator[str]:
    for kind, number in sorted(units):
        if (kind, number + 1) not in units and any(other[0] == kind and other[1] > number for other in units):
            yield f"{kind}_{number + 1}"


def _listed(pattern: str, scopes: Sequence[str], port: Trainer, harmless: str) -> Naming:
    places = {scope: (number,) for number, scope in enumerate(scopes)}
    return Naming(
        pattern, places.get, lambda _: port, harmless, lambda units: (s for s in scopes if places[s] not in units)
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
_TORCH_PART, _TORCH_EXTRAS = (
    "(?P<part>weight|bias|running_mean|running_var)",
    r".*\b(num_batches_tracked|total_ops|total_params)",
)
_NORM_PARTS = "gamma|beta|moving_mean|moving_variance"
_TRAINING_STATE = r".*(/Adam(_\d)?|/Momentum|/ExponentialMovingAverage|beta[12]_power(_\d)?|global_step)"
_KERAS_PORTS: dict[str, Trainer] = {"h5": "keras-yolo3", "nested": "yolov3-tf2"}

NAMINGS = (
    Naming(
        rf"(?:.*/)?(?P<scope>(?:conv2d|batch_normalization)(?:_\d+)?)/(?P<part>kernel|bias|{_NORM_PARTS})",
        _keras_unit,
        lambda form: _KERAS_PORTS.get(form, "hunglc007"),
        _TRAINING_STATE,
        _keras_gaps,
    ),
    Naming(
        rf"(?:module\.)?(?P<scope>module_list\.\d+)\.(?:Conv2d|(?P<norm>BatchNorm2d))\.{_TORCH_PART}",
        lambda scope: (int(scope.partition(".")[2]),),
        lambda _: "ultralytics",
        _TORCH_EXTRAS,
        by_index=True,
    ),
    Naming(
        rf"(?:module\.)?(?P<scope>module_list\.\d+)\.(?:conv_\d+|(?P<norm>batch_norm_\d+))\.{_TORCH_PART}",
        lambda scope: (int(scope.partition(".")[2]),),
        lambda form: "eriklindernoren" if form == "bare" else "ultralytics-2019",
        rf"{_TORCH_EXTRAS}|.*\.yolo_\d+\.(anchors|anchor_grid)",
        by_index=True,
    ),
    _listed(
        rf"(?:module\.)?(?P<scope>(?:backbone|conv_for|yolo_head|upsample).*?)\.(?:conv\.|(?P<norm>bn\.))?{_TORCH_PART}",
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
        lambda _: "mystic123",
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

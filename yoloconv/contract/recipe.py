"""How a model was read: each fact that decides its numbers, with where that came from.

Verification proves that a file computes its recipe. It cannot prove the recipe, so every export records it.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Generic, Literal, TypeVar, get_args

from yoloconv.choices import ChannelOrder, ForeignRange, Trainer
from yoloconv.darknet.layers import Decoding, HeadKind
from yoloconv.darknet.sections import Dialect

T = TypeVar("T")

FactOrigin = Literal[  # an earlier one wins
    "given",  # by an option, or by the user's cfg
    "stored",  # in the file, or by the only port that can have written it
    "measured",  # on images
    "unknown",  # recorded by a release that kept no origins
    "assumed",
]
Pairs = tuple[tuple[float, float], ...]
Masks = tuple[tuple[int, ...], ...]
_RANGE_WORDS = {-1: "-1 to 1", -128: "(pixel - 128) / 255", "imagenet": "ImageNet's mean and deviation"}
_DARKNETS: dict[str, tuple[object, ...]] = {
    "trainer": ("darknet",),
    "epsilon": (Dialect().epsilon,),
    "upsampling": ("nearest",),
    "pool_border": ("ignored",),
    "padding": (),
    "source_order": ("rgb",),
}
ClassScoring = Literal["logistic", "softmax", "raw", "ignored"]


@dataclass(frozen=True)
class Fact(Generic[T]):
    value: T
    origin: FactOrigin
    ground: str = ""  # in a few words, such as "--anchors"


@dataclass(frozen=True)
class BoxRule:
    """How a head's numbers become a box, given its anchor."""

    kind: HeadKind
    scale_x_y: float
    new_coords: bool

    def __str__(self) -> str:
        text = f"{self.kind}, scale_x_y={self.scale_x_y:g}"
        return f"{text}, new_coords=1" if self.new_coords else text


@dataclass(frozen=True)
class Recipe:
    """A fact is None where the model has nothing that it applies to, or where nothing states it."""

    trainer: Fact[Trainer] | None = None
    architecture: Fact[str] | None = None  # the number of layers, and a checksum of their settings
    anchors: Fact[Pairs] | None = None  # in pixels, but in grid cells for a [region] head
    masks: Fact[Masks] | None = None  # this and the next have an entry for each head, in the cfg's order
    decoding: Fact[tuple[BoxRule, ...]] | None = None
    class_scores: Fact[ClassScoring] | None = None
    epsilon: Fact[float] | None = None  # of the batch norms
    upsampling: Fact[Literal["nearest", "bilinear"]] | None = None
    pool_border: Fact[Literal["ignored", "zeros"]] | None = None  # around a pool of size 2 and stride 1
    padding: Fact[Literal["same"]] | None = None  # of strided convolutions, where that is not Darknet's
    source_range: Fact[ForeignRange] | None = None  # of the graph from which the weights were recovered
    source_order: Fact[ChannelOrder] | None = None  # of the training, where it is not taken for granted

    @property
    def facts(self) -> dict[str, Fact[Any]]:
        return {field.name: fact for field in fields(self) if (fact := getattr(self, field.name))}

    @property
    def head_anchors(self) -> tuple[Pairs, ...]:
        """Each head's own."""
        if not (self.anchors and self.masks):
            return ()
        return tuple(tuple(self.anchors.value[number] for number in mask) for mask in self.masks.value)

    def digest(self) -> str:
        """Of the values alone: the same model gives the same results, however it came to be known."""
        values = {name: stored["value"] for name, stored in self.to_dict().items()}
        return hashlib.sha256(json.dumps(values).encode()).hexdigest()

    def rows(self) -> list[tuple[str, str, str]]:
        """For printing: each fact's name, origin and value."""
        rows = []
        for name, fact in self.facts.items():
            origin = f"{fact.origin}: {fact.ground}" if fact.ground else fact.origin
            rows.append((name.replace("_", " "), origin, value_text(name, fact.value)))
        return rows

    def unexpected(self) -> "Recipe":
        """The facts that were measured, or are neither the cfg's nor Darknet's."""
        facts = {}
        for name, fact in self.facts.items():
            is_the_cfgs = fact.ground.startswith(("the cfg", "the bundled", "Darknet", "the export's"))
            is_expected = fact.value in _DARKNETS[name] if name in _DARKNETS else is_the_cfgs
            if name == "class_scores" and fact.value == "logistic":
                is_expected = True
            if fact.origin == "measured" or not is_expected:
                facts[name] = fact
        return Recipe(**facts)

    def to_dict(self) -> dict[str, Any]:
        return {name: asdict(fact) for name, fact in self.facts.items()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Recipe":
        """Facts that a later release has added are skipped."""
        facts: dict[str, Any] = {}
        for field in fields(cls):
            if entry := stored.get(field.name):
                if entry["origin"] not in get_args(FactOrigin):
                    raise ValueError(entry["origin"])
                facts[field.name] = Fact(_value_of(field.name, entry["value"]), entry["origin"], str(entry["ground"]))
        recipe = cls(**facts)
        _ = recipe.head_anchors  # fails where a mask names no anchor
        return recipe


def _value_of(name: str, stored: Any) -> Any:
    match name:
        case "anchors":
            return tuple((float(width), float(height)) for width, height in stored)
        case "masks":
            return tuple(tuple(map(int, mask)) for mask in stored)
        case "decoding":
            return tuple(BoxRule(rule["kind"], float(rule["scale_x_y"]), bool(rule["new_coords"])) for rule in stored)
        case "epsilon":
            return float(stored)
        case "source_range":
            return stored if stored == "imagenet" else int(stored)
    return str(stored)


def value_text(name: str, value: Any) -> str:
    match name:
        case "anchors":
            return ", ".join(f"{width:.6g},{height:.6g}" for width, height in value)
        case "masks":
            return "; ".join(",".join(map(str, mask)) for mask in value)
        case "decoding":
            return "; ".join(map(str, value[:1] if len(set(value)) == 1 else value))
        case "epsilon":
            return f"{value:g}"
        case "source_range":
            return _RANGE_WORDS.get(value, f"0 to {value}")
    return str(value)


def box_rules(heads: Sequence[Decoding]) -> tuple[BoxRule, ...]:
    return tuple(BoxRule(head.kind, float(head.scale_x_y), head.new_coords) for head in heads)


def numbered_anchors(heads: Sequence[Decoding]) -> tuple[Pairs, Masks]:
    """One list of the anchors that these heads have, the finest head's first, and each head's numbers in it."""
    anchors: list[tuple[float, float]] = []
    masks = {}
    for number in finest_first(heads):
        own = heads[number].anchors_wh
        masks[number] = tuple(range(len(anchors), len(anchors) + len(own)))
        anchors += [(float(width), float(height)) for width, height in own]
    return tuple(anchors), tuple(masks[number] for number in range(len(heads)))


def finest_first(heads: Sequence[Decoding]) -> list[int]:
    """The heads' numbers, in the order in which anchors are listed."""
    return sorted(range(len(heads)), key=lambda number: heads[number].grid_hw, reverse=True)


def recipe_of_heads(heads: Sequence[Decoding], origin: FactOrigin, ground: str = "") -> Recipe:
    """What these heads say."""
    if not heads:
        return Recipe()
    recipe = Recipe(decoding=Fact(box_rules(heads), origin, ground))
    anchors, masks = numbered_anchors(heads)
    if not anchors:
        return recipe
    return replace(recipe, anchors=Fact(anchors, origin, ground), masks=Fact(masks, origin, ground))

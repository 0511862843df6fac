"""Merge what was given, what the file stores and what its port does into one `Recipe`."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, get_args

from yoloconv.contract.recipe import (
    BoxRule,
    ClassScoring,
    Fact,
    FactOrigin,
    Masks,
    Pairs,
    Recipe,
    T,
    box_rules,
    numbered_anchors,
)
from yoloconv.darknet import layers
from yoloconv.darknet.layers import Network
from yoloconv.darknet.options import SectionOptions
from yoloconv.darknet.sections import Cfg, Dialect
from yoloconv.errors import UsageError
from yoloconv.importing.anchors import asks_for_default, in_pixels, masks_for, read_anchors, rounded
from yoloconv.importing.ports import DARKNET, Port
from yoloconv.importing.reader import FoundCfg
from yoloconv.options.reading import ReadingOptions

# No option overrules a file's own account of these, since the weights are right only together with them.
_COMPUTATION = ("epsilon", "upsampling", "pool_border")


def merge(options: ReadingOptions, cfg: FoundCfg, network: Network, ports: Sequence[Port], stated: Recipe) -> Recipe:
    """`network` is the cfg's own. `ports` may have trained the model, and `stated` is what its file says."""
    origin: FactOrigin = "given" if options.trained_with else "stored"
    is_proven = stated.architecture is not None
    if ports:
        claimed = _agreed([_PortReading(port, origin, cfg, network, options, is_proven).recipe() for port in ports])
    else:
        claimed = replace(_PortReading(None, "assumed", cfg, network, options, is_proven).recipe(), trainer=None)
    facts = claimed.facts
    for name, fact in stated.facts.items():
        if name not in facts or name in _COMPUTATION or _rank(fact) <= _rank(facts[name]):
            facts[name] = fact
    if stated.anchors and stated.masks and claimed.masks:  # masks are numbers in their own list of anchors
        facts["masks"] = stated.masks if facts["anchors"] is stated.anchors else claimed.masks
    return Recipe(**{name: fact for name, fact in facts.items() if _applies(name, network)})


def overrules_cfg(recipe: Recipe, cfg: FoundCfg) -> bool:
    """Whether a port that was only recognised reads the user's cfg otherwise than it is written."""
    facts = [fact for name, fact in recipe.facts.items() if name in ("masks", "decoding")]
    return not cfg.stock and any(fact.origin == "assumed" and fact.ground != cfg.ground for fact in facts)


def architecture_of(network: Network) -> str:
    """The same at any size, and whatever the other facts are."""
    elsewhere = ("origin", "shape", "decoding", "nms_kind", "beta_nms", "epsilon", "zero_border", "bilinear")
    settings = []
    for layer in network.layers:
        own = {key: value for key, value in vars(layer).items() if key not in elsewhere}
        settings.append([type(layer).__name__, layer.shape.channels, own])
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
    return f"{len(network.layers)} layers, checksum {digest[:12]}"


def recipe_of_dialect(dialect: Dialect, origin: FactOrigin, ground: str) -> Recipe:
    return Recipe(
        epsilon=Fact(dialect.epsilon, origin, ground),
        upsampling=Fact("bilinear" if dialect.bilinear else "nearest", origin, ground),
        pool_border=Fact("zeros" if dialect.zero_border else "ignored", origin, ground),
    )


def _rank(fact: Fact[Any]) -> int:
    return get_args(FactOrigin).index(fact.origin)


def _agreed(readings: Sequence[Recipe]) -> Recipe:
    """The first, with whatever the others read otherwise as only assumed."""
    facts = readings[0].facts
    for name, fact in facts.items():
        if any(other.facts[name].value != fact.value for other in readings):
            facts[name] = replace(fact, origin="assumed")
    return Recipe(**facts)


def _applies(name: str, network: Network) -> bool:
    match name:
        case "epsilon":
            return any("gamma" in layer.blocks for layer in network.layers)
        case "upsampling":
            return any(isinstance(layer, layers.Upsample) and layer.stride == 2 for layer in network.layers)
        case "pool_border":
            pools = (layer for layer in network.layers if isinstance(layer, layers.Pool))
            return any(pool.size == 2 and pool.stride_yx == (1, 1) for pool in pools)
    return True


class _PortReading:
    """The facts, if this port trained the model. Without a port, a cfg means what it does in Darknet."""

    def __init__(
        self,
        port: Port | None,
        origin: FactOrigin,
        cfg: FoundCfg,
        network: Network,
        options: ReadingOptions,
        is_proven: bool,
    ) -> None:
        self._is_proven = is_proven  # the file's own graph has shown the architecture
        self._port = port or DARKNET
        self._is_known = port is not None
        self._origin = origin
        self._cfg = cfg
        self._network = network
        self._options = options
        self._heads = [head.decoding for head in network.heads]
        # A bundled cfg describes a training in Darknet, and no other.
        self._cfg_counts = not cfg.stock or port is DARKNET

    def recipe(self) -> Recipe:
        recipe = replace(
            recipe_of_dialect(self._port.dialect, self._origin, self._port.repository),
            trainer=Fact(self._port.name, self._origin, "--trained-with" if self._origin == "given" else "the file"),
            architecture=self._architecture,
        )
        if self._heads:
            recipe = replace(recipe, decoding=self._decoding(), class_scores=self._class_scores())
        if self._heads and self._heads[0].anchors_wh:
            anchors, masks = self._anchors_and_masks()
            return replace(recipe, anchors=anchors, masks=masks)
        if self._options.anchors is not None:
            raise UsageError(f"{self._cfg.path}: has no head with anchors. Drop --anchors.")
        return recipe

    def _by_port(self, value: T) -> Fact[T]:
        return Fact(value, self._origin, self._port.repository)

    def _by_cfg(self, value: T) -> Fact[T]:
        """For what is a part of the architecture, and as sure as that is."""
        return Fact(value, self._architecture.origin, self._cfg.ground)

    def _overruling(self, value: T, in_cfg: T) -> Fact[T]:
        """What the port computes, whatever a cfg says. Only a port that the user named is sure to be right in that."""
        if not self._cfg_counts:
            return self._by_port(value)
        if value == in_cfg:
            return self._by_cfg(value)
        return Fact(value, "given" if self._origin == "given" else "assumed", self._port.repository)

    @cached_property
    def _architecture(self) -> Fact[str]:
        value = architecture_of(self._network)
        if self._cfg.origin == "assumed" and self._cfg.stock and self._is_proven:
            return Fact(value, "stored", "its graph")
        if self._cfg.origin == "assumed" and not self._port.reads_cfg:  # it has only the stock ones
            return Fact(
                value, "stored", f"its layers are those of {self._cfg.stock}" if self._cfg.stock else "its layers"
            )
        return Fact(value, self._cfg.origin, self._cfg.ground)

    def _decoding(self) -> Fact[tuple[BoxRule, ...]]:
        rules = box_rules(self._heads)
        match self._port.decoding:
            case "the cfg's":
                if self._cfg.stock and not self._is_known and any(rule.scale_x_y != 1 for rule in rules):
                    return Fact(rules, "assumed", self._cfg.ground)  # most ports have no scale_x_y
                return self._by_cfg(rules) if self._cfg_counts or self._port.reads_cfg else self._by_port(rules)
            case "no scale_x_y":
                return self._overruling(tuple(replace(rule, scale_x_y=1.0) for rule in rules), rules)
            case "squared":
                return self._by_port(tuple(replace(rule, scale_x_y=2.0, new_coords=True) for rule in rules))

    def _class_scores(self) -> Fact[ClassScoring]:
        head = self._heads[0]
        if head.kind == "yolo" and head.classes == 1 and (self._port.ignores_single_class or self._port.softmax):
            return self._by_port("ignored")
        if head.kind == "yolo" and self._port.softmax:
            return self._by_port("softmax")
        scoring: ClassScoring = "logistic"
        if head.kind in ("region", "detection"):
            scoring = "softmax" if head.softmax else "raw"
        if self._port is DARKNET:
            return self._by_cfg(scoring)
        return self._by_port(scoring)

    def _anchors_and_masks(self) -> tuple[Fact[Pairs], Fact[Masks]]:
        in_cfg, cfg_masks = _anchors_in(self._cfg.cfg, self._network)
        given = read_anchors(self._options.anchors)
        masks = self._masks(cfg_masks, is_for_given=given is not None)
        if given is None:
            anchors = Fact(in_cfg, self._cfg.origin, self._cfg.ground)
            if not self._cfg_counts:
                anchors = self._default_anchors(in_cfg)
            if asks_for_default(self._options.anchors):
                anchors = Fact(anchors.value, "given", "--anchors default")
        else:
            uses_cfg_masks = masks.value == cfg_masks and self._port.reads_cfg
            needed = len(in_cfg) if uses_cfg_masks else sum(head.boxes_per_cell for head in self._heads)
            if len(given) != needed:
                raise UsageError(
                    f"--anchors has {len(given)} pairs, but this model has {needed}. Give those of the training."
                )
            anchors = Fact(self._in_pixels(given), "given", "--anchors")
        if self._port.reads_cfg and not self._cfg_counts:  # they were in the cfg that the anchors were in
            masks = replace(masks, origin=anchors.origin)
        if self._cfg.has_official_mask:
            masks = Fact(cfg_masks, "stored", "the checksum of the official weights")
        return anchors, masks

    def _masks(self, in_cfg: Masks, is_for_given: bool) -> Fact[Masks]:
        own = masks_for(self._heads, self._port)
        if not self._cfg_counts:
            is_darknets = self._port is DARKNET and not is_for_given
            return self._by_port(in_cfg if is_darknets else own)
        if self._port.reads_cfg:
            is_guessed_cfg = self._cfg.stock and self._cfg.origin == "assumed"
            return self._by_cfg(own if is_guessed_cfg and is_for_given else in_cfg)
        is_stock_tiny = sorted(in_cfg) == [(0, 1, 2), (3, 4, 5)]
        if is_for_given or (is_stock_tiny and sorted(own) != sorted(in_cfg)):
            return self._overruling(own, in_cfg)
        return self._by_cfg(in_cfg)

    def _default_anchors(self, stock: Pairs) -> Fact[Pairs]:
        anchors = stock
        if self._port.tiny_anchors and len(self._heads) == 2:
            values = self._port.tiny_anchors
            anchors = rounded(zip(values[::2], values[1::2], strict=True))
        if self._port.anchor_unit != "cells":  # those are the stock ones, divided by the strides
            anchors = self._in_pixels(anchors)
        owner = self._port.repository if self._is_known else self._cfg.stock
        return Fact(anchors, "assumed", f"the default of {owner}")

    def _in_pixels(self, anchors: Pairs) -> Pairs:
        return in_pixels(anchors, self._heads, self._network.input_shape.size_wh, self._port)


def _anchors_in(cfg: Cfg, network: Network) -> tuple[Pairs, Masks]:
    """As the cfg lists them, if all its heads draw on one list."""
    masks = []
    for head in network.heads:
        section = SectionOptions(cfg.path, cfg.layers[head.index], head.index)
        values = section.reals("anchors", ends_at_comment=True)[: 2 * section.integer("num", 1)]
        mask = section.integers("mask", ends_at_comment=True) or range(head.decoding.boxes_per_cell)
        masks.append(tuple(mask))
    anchors = tuple(zip(values[::2], values[1::2], strict=False))
    heads = [head.decoding for head in network.heads]
    for decoding, numbers in zip(heads, masks, strict=True):
        if max(numbers) >= len(anchors) or tuple(anchors[number] for number in numbers) != decoding.anchors_wh:
            return numbered_anchors(heads)
    return anchors, tuple(masks)

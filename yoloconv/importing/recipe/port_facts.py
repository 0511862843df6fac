"""The recipe of a model, supposing that a certain port trained it.

The heads' facts have two sources. The user's own cfg states them, and the port changes only what its code ignores.
A bundled cfg describes a training in Darknet alone, so for any other port they are that port's defaults.
"""

import hashlib
import json
from dataclasses import dataclass, replace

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
from yoloconv.darknet.layers import Decoding, Network
from yoloconv.darknet.options import SectionOptions
from yoloconv.darknet.sections import Cfg, Dialect
from yoloconv.errors import UsageError
from yoloconv.importing.readers.weights_reader import FoundCfg
from yoloconv.importing.recipe.given_anchors import asks_for_default, in_pixels, masks_for, read_anchors, rounded
from yoloconv.importing.recipe.ports import DARKNET, Port
from yoloconv.options.declarations import Scope, refuse_options
from yoloconv.options.weights import ImportOptions


@dataclass(frozen=True)
class _Training:
    """A port and a cfg, each with how surely it is known."""

    port: Port
    port_origin: FactOrigin  # "assumed" where no port is known, and Darknet stands in
    cfg: FoundCfg
    cfg_origin: FactOrigin  # of its architecture
    network: Network  # the cfg's own

    @property
    def heads(self) -> list[Decoding]:
        return [head.decoding for head in self.network.heads]

    @property
    def is_port_known(self) -> bool:
        return self.port_origin != "assumed"

    @property
    def is_own_cfg(self) -> bool:
        """Whether the cfg describes this very training."""
        return not self.cfg.stock or (self.is_port_known and self.port is DARKNET)

    def by_port(self, value: T) -> Fact[T]:
        return Fact(value, self.port_origin, self.port.repository)

    def by_cfg(self, value: T) -> Fact[T]:
        return Fact(value, self.cfg_origin, self.cfg.ground)

    def despite_cfg(self, value: T, in_cfg: T) -> Fact[T]:
        """For a value that the port's code fixes. Only a port that the user named may contradict the user's cfg."""
        if not self.is_own_cfg:
            return self.by_port(value)
        if value == in_cfg:
            return self.by_cfg(value)
        return Fact(value, "given" if self.port_origin == "given" else "assumed", self.port.repository)


def recipe_under(port: Port | None, options: ImportOptions, cfg: FoundCfg, network: Network, is_proven: bool) -> Recipe:
    """Without a port, a cfg means what it does in Darknet. `is_proven` says that a graph has shown the architecture."""
    origin: FactOrigin = "assumed"
    trainer = None
    if port:
        origin = "given" if options.trained_with else "stored"
        trainer = Fact(port.name, origin, "--trained-with" if options.trained_with else "the file")
    port = port or DARKNET
    architecture = _architecture(port, cfg, network, is_proven)
    training = _Training(port, origin, cfg, architecture.origin, network)
    recipe = recipe_of_dialect(port.dialect, origin, port.repository)
    recipe = replace(recipe, trainer=trainer, architecture=architecture)
    if training.heads:
        recipe = replace(recipe, decoding=_decoding(training), class_scores=_class_scores(training))
    if training.heads and training.heads[0].anchors_wh:
        anchors, masks = _anchors_and_masks(training, options)
        return replace(recipe, anchors=anchors, masks=masks)
    refuse_options(options, cfg.path, Scope.ANCHORS)
    return recipe


def architecture_of(network: Network) -> str:
    """The same at any size, and whatever the other facts are."""
    elsewhere = ("origin", "shape", "decoding", "nms_kind", "beta_nms", *vars(Dialect()))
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
        padding=Fact("same", origin, ground) if dialect.same_padding else None,
    )


def _architecture(port: Port, cfg: FoundCfg, network: Network, is_proven: bool) -> Fact[str]:
    value = architecture_of(network)
    if cfg.origin == "assumed" and cfg.stock and is_proven:
        return Fact(value, "stored", "its graph")
    if cfg.origin == "assumed" and not port.reads_cfg:  # it has only the stock ones
        return Fact(value, "stored", f"its layers are those of {cfg.stock}" if cfg.stock else "its layers")
    return Fact(value, cfg.origin, cfg.ground)


def _decoding(training: _Training) -> Fact[tuple[BoxRule, ...]]:
    rules = box_rules(training.heads)
    port = training.port
    if port.decoding == "squared":
        return training.by_port(tuple(replace(rule, scale_x_y=2.0, new_coords=True) for rule in rules))
    if training.cfg.is_derived:  # what the graph itself decodes comes later, and wins
        return training.by_port(rules)
    if port.decoding == "no scale_x_y":
        return training.despite_cfg(tuple(replace(rule, scale_x_y=1.0) for rule in rules), rules)
    if training.is_own_cfg:
        return training.by_cfg(rules)
    if not training.is_port_known and any(rule.scale_x_y != 1 for rule in rules):
        return Fact(rules, "assumed", training.cfg.ground)  # most ports have no scale_x_y
    return training.by_cfg(rules) if port.reads_cfg else training.by_port(rules)


def _class_scores(training: _Training) -> Fact[ClassScoring]:
    head = training.heads[0]
    port = training.port
    if head.kind == "yolo" and head.classes == 1 and (port.ignores_single_class or port.softmax):
        return training.by_port("ignored")
    if head.kind == "yolo" and port.softmax:
        return training.by_port("softmax")
    scoring: ClassScoring = "logistic"
    if head.kind in ("region", "detection"):
        scoring = "softmax" if head.softmax else "raw"
    if port is DARKNET:
        return training.by_cfg(scoring)
    return training.by_port(scoring)


def _anchors_and_masks(training: _Training, options: ImportOptions) -> tuple[Fact[Pairs], Fact[Masks]]:
    cfg = training.cfg
    cfg_anchors, cfg_masks = _anchors_in(cfg.cfg, training.network)
    given = read_anchors(options.anchors)
    if cfg.is_derived:
        anchors = Fact(cfg_anchors, "assumed")
        masks = training.by_port(masks_for(training.heads, training.port))
    elif training.is_own_cfg:
        anchors = Fact(cfg_anchors, cfg.origin, cfg.ground)
        masks = _masks_with_own_cfg(training, cfg_masks, given is not None)
    else:
        anchors = _default_anchors(training, cfg_anchors)
        masks = _default_masks(training, cfg_masks, given is not None)
    if given is not None:
        needed = sum(head.boxes_per_cell for head in training.heads)
        if masks.value == cfg_masks and training.port.reads_cfg:  # a cfg may list anchors that no mask names
            needed = len(cfg_anchors)
        anchors = _given_anchors(training, given, needed)
    elif asks_for_default(options.anchors) and not cfg.is_derived:  # a graph's own have no default
        anchors = Fact(anchors.value, "given", "--anchors default")
    if training.port.reads_cfg and not training.is_own_cfg:  # they were in the cfg that the anchors were in
        masks = replace(masks, origin=anchors.origin)
    if cfg.has_official_mask:
        masks = Fact(cfg_masks, "stored", "the checksum of the official weights")
    return anchors, masks


def _masks_with_own_cfg(training: _Training, cfg_masks: Masks, has_given_anchors: bool) -> Fact[Masks]:
    port_masks = masks_for(training.heads, training.port)
    if training.port.reads_cfg:
        is_guessed_cfg = training.cfg.stock and training.cfg.origin == "assumed"
        return training.by_cfg(port_masks if is_guessed_cfg and has_given_anchors else cfg_masks)
    is_stock_tiny = sorted(cfg_masks) == [(0, 1, 2), (3, 4, 5)]
    if has_given_anchors or (is_stock_tiny and sorted(port_masks) != sorted(cfg_masks)):
        return training.despite_cfg(port_masks, cfg_masks)
    return training.by_cfg(cfg_masks)


def _default_masks(training: _Training, stock_masks: Masks, has_given_anchors: bool) -> Fact[Masks]:
    if not (training.is_port_known or has_given_anchors):
        return training.by_port(stock_masks)
    return training.by_port(masks_for(training.heads, training.port))


def _default_anchors(training: _Training, stock_anchors: Pairs) -> Fact[Pairs]:
    port = training.port
    anchors = stock_anchors
    if port.tiny_anchors and len(training.heads) == 2:
        anchors = rounded(zip(port.tiny_anchors[::2], port.tiny_anchors[1::2], strict=True))
    if port.anchor_unit != "cells":  # those are the stock ones, divided by the strides
        anchors = in_pixels(anchors, training.heads, training.network.input_shape.size_wh, port)
    owner = port.repository if training.is_port_known else training.cfg.stock
    return Fact(anchors, "assumed", f"the default of {owner}")


def _given_anchors(training: _Training, given: Pairs, needed: int) -> Fact[Pairs]:
    if len(given) != needed:
        raise UsageError(
            f"--anchors has {len(given)} pairs, but this model has {needed}.", "Give those of the training."
        )
    size_wh = training.network.input_shape.size_wh
    return Fact(in_pixels(given, training.heads, size_wh, training.port), "given", "--anchors")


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

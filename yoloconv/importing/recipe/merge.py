"""Merge what was given, what the file stores and what its port does into one `Recipe`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

from yoloconv.contract.recipe import (
    Fact,
    FactOrigin,
    Recipe,
)
from yoloconv.darknet import layers
from yoloconv.darknet.layers import Network
from yoloconv.importing.readers.weights_reader import FoundCfg
from yoloconv.importing.recipe.port_facts import recipe_under
from yoloconv.importing.recipe.ports import Port
from yoloconv.options.declarations import Scope, refuse_options
from yoloconv.options.weights import ImportOptions

# No option overrules a file's own account of these, since the weights are right only together with them.
_COMPUTATION = ("epsilon", "upsampling", "pool_border")


def merge(options: ImportOptions, cfg: FoundCfg, network: Network, ports: Sequence[Port], stated: Recipe) -> Recipe:
    """`network` is the cfg's own. `ports` may have trained the model, and `stated` is what its file says."""
    is_proven = stated.architecture is not None
    candidates: Sequence[Port | None] = ports or (None,)
    by_port = [recipe_under(port, options, cfg, network, is_proven) for port in candidates]
    recipe = _with_stated(_agreed(by_port), stated)
    if network.input_shape.channels != 3:
        refuse_options(options, cfg.path, Scope.COLOUR_WEIGHTS)
    if options.source_order:
        recipe = replace(recipe, source_order=Fact(options.source_order, "given", "--source-order"))
    return Recipe(**{name: fact for name, fact in recipe.facts.items() if _applies(name, network)})


def _with_stated(claimed: Recipe, stated: Recipe) -> Recipe:
    """The file's own facts win, except over those of a stronger origin."""
    facts = claimed.facts
    for name, fact in stated.facts.items():
        if name not in facts or name in _COMPUTATION or _rank(fact) <= _rank(facts[name]):
            facts[name] = fact
    if stated.anchors and stated.masks and claimed.masks:  # masks are numbers in their own list of anchors
        facts["masks"] = stated.masks if facts["anchors"] is stated.anchors else claimed.masks
    return Recipe(**facts)


def overrules_cfg(recipe: Recipe, cfg: FoundCfg) -> bool:
    """Whether a port that was only recognised reads the user's cfg otherwise than it is written."""
    facts = [fact for name, fact in recipe.facts.items() if name in ("masks", "decoding")]
    return not cfg.stock and any(fact.origin == "assumed" and fact.ground != cfg.ground for fact in facts)


def _rank(fact: Fact[Any]) -> int:
    return get_args(FactOrigin).index(fact.origin)


def _agreed(recipes: Sequence[Recipe]) -> Recipe:
    """The first recipe. A fact on which another one differs is only assumed."""
    facts = recipes[0].facts
    for name, fact in facts.items():
        if any(other.facts[name].value != fact.value for other in recipes):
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

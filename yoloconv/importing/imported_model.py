"""A model as it has been read: its network and weights, and the recipe that they follow."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from yoloconv.contract.description import Description, describe
from yoloconv.contract.recipe import FactOrigin, Recipe
from yoloconv.darknet.layers import Network
from yoloconv.darknet.parser import parse_again
from yoloconv.darknet.sections import Cfg
from yoloconv.darknet.weights import Weights
from yoloconv.errors import Question
from yoloconv.importing.recipe.cfg_edits import with_recipe_applied
from yoloconv.options.values import SizeWH


@dataclass(frozen=True)
class ImportedModel:
    network: Network
    weights: Weights
    recipe: Recipe
    cfg: Cfg  # with the recipe applied
    names: tuple[str, ...]
    path: Path  # of the weights, or of the cfg for random ones
    files: tuple[Path, ...]  # all that were read, the cfg first
    checksums: dict[str, str]  # for the description
    stated_size_wh: SizeWH | None  # by the user's cfg or by the weights' file, whatever size the network was given
    as_written: Cfg  # before the recipe was applied
    questions: tuple[Question, ...] = ()  # that are open. Until they are answered, the recipe holds defaults.
    anchor_check: str | None = None  # what images showed of anchors that were not measured
    recorded: Description | None = None  # by the export of ours that held the weights
    whole: "ImportedModel | None" = None  # what it was cut from, against which it is verified
    kept: tuple[int, ...] = ()  # those of its classes

    @property
    def description(self) -> Description:
        """What an export of it says of itself when no option is given."""
        description = replace(describe(self.network, self.names, self.checksums), recipe=self.recipe)
        if not self.recorded:
            return description
        recorded = self.recorded
        thresholds = recorded.thresholds
        if thresholds and self.kept:
            own = thresholds.by_class
            thresholds = replace(
                thresholds, by_class={new: own[old] for new, old in enumerate(self.kept) if old in own}
            )
        return replace(
            description,
            resize=recorded.resize,
            nms_kind=recorded.nms_kind,
            beta_nms=recorded.beta_nms,
            thresholds=thresholds,
        )

    @property
    def grounds(self) -> tuple[str, ...]:
        """Where the recipe's facts came from. Verification cannot prove those."""
        facts = self.recipe.facts.values()
        grounds = []
        for origin in get_args(FactOrigin):
            own = dict.fromkeys(fact.ground for fact in facts if fact.origin == origin and fact.ground)
            if own:
                grounds.append(f"{origin}: {', '.join(own)}")
        anchors = self.recipe.anchors
        if self.anchor_check:
            grounds.append(self.anchor_check)
        elif anchors and anchors.origin != "measured":
            grounds.append("its anchors were not checked on images, which convert does with --images")
        return tuple(grounds)

    def at_size(self, size: SizeWH) -> "ImportedModel":
        """The model at another input size. Its weights must not depend on the size."""
        whole = self.whole.at_size(size) if self.whole else None
        return replace(self, network=parse_again(self.cfg, size), whole=whole)

    def with_recipe(self, recipe: Recipe) -> "ImportedModel":
        """The model with another recipe, which must not change anything that the weights depend on."""
        size = self.network.input_shape.size_wh
        cfg = with_recipe_applied(self.as_written, parse_again(self.as_written, size), recipe)
        return replace(self, recipe=recipe, cfg=cfg, network=parse_again(cfg, size))

    def values_sha256(self) -> str:
        """A checksum of the weights' values, whatever kind of file held them."""
        digest = hashlib.sha256()
        for layer, blocks in zip(self.network.layers, self.weights, strict=True):
            for name in layer.blocks:
                digest.update(blocks[name].tobytes())
        return digest.hexdigest()

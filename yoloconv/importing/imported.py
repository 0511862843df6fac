"""A model as it has been read: its network and weights, and the recipe that they follow."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

from yoloconv.contract.description import Description, describe
from yoloconv.contract.recipe import Recipe
from yoloconv.darknet.layers import Network
from yoloconv.darknet.parser import parse_again
from yoloconv.darknet.sections import Cfg
from yoloconv.darknet.weights import Weights
from yoloconv.options.values import SizeWH


@dataclass(frozen=True)
class ImportedModel:
    network: Network
    weights: Weights
    recipe: Recipe
    cfg: Cfg  # with the recipe applied
    names: tuple[str, ...]
    stem: str  # for naming an export
    files: tuple[Path, ...]  # all that were read, the cfg first
    checksums: dict[str, str]  # for the description
    stated_size_wh: SizeWH | None  # by the user's cfg or by the weights' file, whatever size the network was given
    recorded: Description | None = None  # by the export of ours that held the weights
    whole: "ImportedModel | None" = None  # what it was cut from, against which it is verified
    kept: tuple[int, ...] = ()  # those of its classes

    @property
    def description(self) -> Description:
        """What an export of it says of itself when no option is given."""
        description = replace(describe(self.network, self.names, self.checksums), recipe=self.recipe)
        if not self.recorded:
            return description
        return replace(
            description, resize=self.recorded.resize, nms_kind=self.recorded.nms_kind, beta_nms=self.recorded.beta_nms
        )

    def at_size(self, size: SizeWH) -> "ImportedModel":
        """For a network whose weights do not depend on it."""
        whole = self.whole.at_size(size) if self.whole else None
        return replace(self, network=parse_again(self.cfg, size), whole=whole)

    def values_sha256(self) -> str:
        """Of the numbers alone, in whatever kind of file they came."""
        digest = hashlib.sha256()
        for layer, blocks in zip(self.network.layers, self.weights, strict=True):
            for name in layer.blocks:
                digest.update(blocks[name].tobytes())
        return digest.hexdigest()

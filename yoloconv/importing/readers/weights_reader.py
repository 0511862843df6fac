"""The interface of every reader of weights, and the cfg that it is given."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from yoloconv.contract.description import Description
from yoloconv.contract.recipe import FactOrigin, Recipe
from yoloconv.darknet.layers import Network
from yoloconv.darknet.sections import Cfg
from yoloconv.darknet.weights import Weights
from yoloconv.importing.recipe.ports import Port
from yoloconv.options.values import Names, SizeWH
from yoloconv.options.weights import ImportOptions


@dataclass(frozen=True)
class FoundCfg:
    cfg: Cfg
    origin: FactOrigin  # of what it says
    stock: str = ""  # the name of a bundled one, which knows nothing of this training
    has_official_mask: bool = False  # in place of the bundled one's
    is_derived: bool = False  # from the graph, and then its anchors may only stand in
    open_facts: tuple[str, ...] = ()  # that the graph leaves in doubt, beside the anchors

    @property
    def path(self) -> Path:
        return Path(self.cfg.path)

    @property
    def ground(self) -> str:
        if self.is_derived:
            return "its graph"
        return f"the bundled {self.stock}" if self.stock else "the cfg"


class Misfit(NamedTuple):
    closeness: tuple[int, ...]  # larger for a network that is more like the file's
    reason: str


class WeightsReader(ABC):
    """`ports` may have written the file, the likeliest first. It is empty where no known port did."""

    path: Path
    files: Sequence[Path] = ()
    ports: tuple[Port, ...] = ()
    size_wh: SizeWH | None = None  # where the file fixes it
    recorded: Description | None = None  # where it is an export of ours
    sources: Mapping[str, str] = MappingProxyType({})  # for the description, beside the checksums

    has_graph = False

    def derived_cfg(self, options: ImportOptions, names: Names | None) -> FoundCfg | None:
        """The cfg that the file's graph amounts to."""
        return None

    def adapted(self, cfg: Cfg, network: Network) -> Cfg | None:
        """A stock cfg with the file's classes and channels. None if no number of classes can fit."""
        return cfg

    def misfit(self, network: Network) -> Misfit | None:
        return None

    def stated(self, network: Network) -> Recipe:
        """The facts that show without reading the weights."""
        return Recipe()

    @abstractmethod
    def read(self, cfg: Cfg, network: Network, options: ImportOptions) -> tuple[Weights, Recipe]:
        """The weights, and all the facts that the file states."""

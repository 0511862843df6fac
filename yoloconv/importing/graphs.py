"""What all files that describe their own computation share: their convolutions are matched by how they connect."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from yoloconv.contract.recipe import Fact, Recipe
from yoloconv.darknet.layers import Network
from yoloconv.darknet.parser import try_parse
from yoloconv.darknet.sections import Cfg
from yoloconv.darknet.weights import LayerWeights, Weights
from yoloconv.errors import UsageError, WeightsError
from yoloconv.formats.flow import Norm
from yoloconv.importing.convolutions import convolutions_of
from yoloconv.importing.matching import GraphConvolution, matched
from yoloconv.importing.merging import architecture_of, recipe_of_dialect
from yoloconv.importing.reader import Misfit, WeightsReader
from yoloconv.importing.stock import with_ends
from yoloconv.options.reading import ReadingOptions
from yoloconv.options.values import SizeWH
from yoloconv.reference.synthetic import builtin_image
from yoloconv.reference.windows import convolve

PROOF_LIMIT = 1e-3  # as a share of a layer's largest value. Deep float networks stay below 1e-4.
_ALIKE = 16  # in spread. The two ranges are 255 times apart.
_GROUND = "its graph"


class GraphWeights(WeightsReader):
    convolutions: list[GraphConvolution]

    def adapted(self, cfg: Cfg, network: Network) -> Cfg:
        fed = {name for each in self.convolutions for name in each.feeders}
        first = next(each for each in self.convolutions if not each.feeders)
        last = next(each for each in self.convolutions if each.name not in fed)
        return with_ends(cfg, network, first.kernel.oihw.shape[1], len(last.kernel.oihw))

    def misfit(self, network: Network) -> Misfit | None:
        found = matched(self.convolutions, network, str(self.path))
        if not isinstance(found, str):
            return None
        difference = abs(len(convolutions_of(network, self.path)) - len(self.convolutions))
        return Misfit((-difference,), found)

    def by_layer(self, network: Network) -> dict[int, GraphConvolution]:
        found = matched(self.convolutions, network, str(self.path))
        if isinstance(found, str):
            raise WeightsError(f"{self.path}: does not fit {network.path}: {found}.")
        return found

    def weights_of(self, network: Network, found: Mapping[int, GraphConvolution]) -> Weights:
        weights: list[LayerWeights] = [{} for _ in network.layers]
        for layer in convolutions_of(network, self.path):
            weights[layer.index] = found[layer.index].weights_for(layer, str(self.path))
        return tuple(weights)

    def own_epsilon(self) -> float | None:
        """None where its batch norms are folded or differ. The variances then make up for whichever one is used."""
        if self.recorded and self.recorded.recipe and self.recorded.recipe.epsilon:
            return self.recorded.recipe.epsilon.value
        effects = (effect for each in self.convolutions for effect in each.after)
        epsilons = {float(f"{effect.epsilon:.6g}") for effect in effects if isinstance(effect, Norm)}
        return epsilons.pop() if len(epsilons) == 1 else None

    def with_own_epsilon(self, cfg: Cfg) -> Cfg:
        return replace(cfg, dialect=replace(cfg.dialect, epsilon=self.own_epsilon() or cfg.dialect.epsilon))

    def source_range(
        self, by_ops: int, options: ReadingOptions, found: Mapping[int, GraphConvolution], network: Network
    ) -> Fact[int]:
        """`by_ops` is the white that the graph's own ops turn into 1. Without any, a kernel may hold the division."""
        if by_ops != 1:
            fact = Fact(by_ops, "stored", _GROUND)
            refuse_other_range(self.path, fact, options)
            return fact
        if options.source_range:
            return Fact(options.source_range, "given", "--source-range")
        if self.ports:
            return Fact(1, "stored", self.ports[0].repository)
        first = next(each for each in found.values() if not each.feeders)
        norm = next(iter(first.after), None)
        if isinstance(norm, Norm):
            image_chw = builtin_image(network.input_shape).transpose(2, 0, 1).astype(np.float32) / np.float32(255)
            spreads = convolve(image_chw, np.asarray(first.kernel.oihw, np.float32), (2, 2), 0, 1).std(axis=(1, 2))
            ratio = np.median(spreads / np.sqrt(np.abs(norm.variance) + norm.epsilon))
            if 1 / _ALIKE < ratio < _ALIKE:
                return Fact(1, "stored", "its first batch norm's statistics")
        return Fact(1, "assumed")


def refuse_other_range(path: Path, stored: Fact[int], options: ReadingOptions) -> None:
    if options.source_range not in (None, stored.value):
        raise UsageError(f"{path}: takes 0 to {stored.value}, as {stored.ground} shows. Drop --source-range.")


def scaled_input(weights: Weights, found: Mapping[int, GraphConvolution], factor: float) -> Weights:
    """With each kernel that reads the pixels multiplied by `factor`."""
    scaled = list(weights)
    for index, each in found.items():
        if not each.feeders and factor != 1:
            scaled[index] = weights[index] | {"kernel": weights[index]["kernel"] * np.float32(factor)}
    return tuple(scaled)


def variants(cfg: Cfg, size: SizeWH) -> Iterator[tuple[Cfg, Network]]:
    """What no cfg says is found by trying. The port's own habits come first."""
    own = cfg.dialect
    tried = []
    for border, bilinear in product((own.zero_border, not own.zero_border), (own.bilinear, not own.bilinear)):
        variant = replace(cfg, dialect=replace(own, zero_border=border, bilinear=bilinear))
        network = try_parse(variant, size)
        if network and network not in tried:
            tried.append(network)
            yield variant, network


def proven_recipe(cfg: Cfg, network: Network) -> Recipe:
    """The facts that a proof of this variant has shown."""
    return replace(
        recipe_of_dialect(cfg.dialect, "stored", _GROUND),
        architecture=Fact(architecture_of(network), "stored", _GROUND),
    )

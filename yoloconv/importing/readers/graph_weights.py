"""The base of the readers for files with a graph. A graph gives its own cfg, or is matched with another one."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from yoloconv.choices import ForeignRange
from yoloconv.contract.recipe import Fact, Recipe, value_text
from yoloconv.darknet.layers import Decoding, Network, Route
from yoloconv.darknet.names import names_in
from yoloconv.darknet.parser import parse_again, try_parse
from yoloconv.darknet.sections import Cfg
from yoloconv.darknet.weights import LayerWeights, Weights
from yoloconv.errors import UsageError, WeightsError
from yoloconv.foreign.adapter_search import squared
from yoloconv.foreign.conventions import PLAIN_RANGES, RANGES, Normalization, given_normalization
from yoloconv.formats.elementwise import plain_op
from yoloconv.formats.flow import Norm, Step
from yoloconv.importing.derivation.folding import Trial, fold
from yoloconv.importing.derivation.heads import HeadHints, in_order_of, looks_trained, may_be_yolov2, possible_heads
from yoloconv.importing.derivation.nodes import End, Folded
from yoloconv.importing.derivation.sections import cfg_of
from yoloconv.importing.readers.convolutions import convolutions_of
from yoloconv.importing.readers.graph_convolutions import GraphConvolution, divides_by_255, matched
from yoloconv.importing.readers.weights_reader import FoundCfg, Misfit, WeightsReader
from yoloconv.importing.recipe.given_anchors import read_anchors
from yoloconv.importing.recipe.port_facts import architecture_of, recipe_of_dialect
from yoloconv.importing.stock import USUAL_SIDE, stock_like, with_ends
from yoloconv.options.values import Names, SizeWH
from yoloconv.options.weights import ImportOptions
from yoloconv.reference.synthetic import builtin_image
from yoloconv.reference.windows import convolve

PROOF_LIMIT = 1e-3  # as a share of a layer's largest value. Deep float networks stay below 1e-4.
_ALIKE = 16  # in spread. The two ranges are 255 times apart.
_LEAST_MEAN = 0.2  # of the pixels of its training. Photographs have 0.45, and about 0 once they are centred.
_GROUND = "its graph"
TRIAL_SIZE_WH = 256, 256  # of a graph whose size is free. Every stride divides it.
_LATER_ACTIVATIONS = {"mish", "swish"}


class GraphWeights(WeightsReader):
    steps: list[Step]
    has_graph = True
    is_derivable = True  # unless it holds code, which is never run
    convolutions: list[GraphConvolution]
    derived: tuple[str, dict[int, GraphConvolution]] | None = None  # the cfg's architecture, and its convolutions

    @abstractmethod
    def trial(self) -> Trial: ...

    def heads_by_outputs(self, cfg: Cfg, ends: Sequence[End]) -> list[Decoding] | None:
        """Those that give the graph's own boxes. It is empty if these cannot, and None if it decodes none."""
        return None

    def derived_cfg(self, options: ImportOptions, names: Names | None) -> FoundCfg | None:
        """Where the input's black is not 0, a first layer makes it so."""
        if not self.is_derivable:
            return None
        hints = HeadHints(None if names is None else len(names_in(names)), read_anchors(options.anchors))
        source_range = options.source_range
        trial = self.trial()
        feeding = RANGES[255 if divides_by_255(self.steps) and not self.recorded else 1]
        if source_range not in (None, *PLAIN_RANGES):
            feeding = given_normalization(source_range, None, None, len(trial.fed_chw)) or feeding
        folded = fold(self.steps, self.convolutions, trial, feeding, self.path)
        ends = sorted(folded.ends, key=lambda end: end.node.shape.width)  # the coarsest first
        size_wh = self.size_wh or (USUAL_SIDE, USUAL_SIDE)
        possible: Sequence[Sequence[Decoding]] = [()]
        if self.recorded and self.recorded.heads:
            possible = [self.recorded.heads]
            ends = in_order_of(self.recorded.heads, folded.ends, self.path)
        elif not self._is_classifier(ends):
            possible = possible_heads(ends, folded.image.shape.width, hints, self.path)
        heads = possible[0]
        # A bundled cfg of the very same layers has default anchors, and the usual order of the weights.
        stock = stock_like(cfg_of(folded, ends, heads, size_wh, self.path)[0])
        if stock:
            return stock
        open_facts: list[str] = []
        if heads and not self.recorded:
            heads, open_facts = self._heads_among(possible, folded, ends, hints)
        cfg, found = cfg_of(folded, ends, heads, size_wh, self.path)
        self.derived = architecture_of(parse_again(cfg)), found
        return FoundCfg(cfg, "stored", is_derived=True, open_facts=tuple(open_facts))

    def _is_classifier(self, ends: Sequence[End]) -> bool:
        if self.recorded:
            return self.recorded.is_classifier
        ops = {plain_op(step.op) for step in self.steps}
        return len(ends) == 1 and "softmax" in ops and self.gives_probabilities(ends[0])

    def gives_probabilities(self, end: End) -> bool:
        """Whether its result is the softmax of that map's average."""
        return False

    def _heads_among(
        self, possible: Sequence[Sequence[Decoding]], folded: Folded, ends: Sequence[End], hints: HeadHints
    ) -> tuple[Sequence[Decoding], list[str]]:
        """With the facts that stay in doubt."""
        is_decoded = False
        for plain in possible:
            for heads in (plain, list(map(squared, plain))):
                cfg, _ = cfg_of(folded, ends, heads, folded.image.shape.size_wh, self.path)
                shown = self.heads_by_outputs(cfg, ends)
                if shown:
                    return shown, []
                if shown is None:
                    break
                is_decoded = True
        heads = possible[0]
        open_facts = []
        if possible[1:] and not looks_trained(heads, ends):
            open_facts.append("classes")
        cfg, _ = cfg_of(folded, ends, heads, folded.image.shape.size_wh, self.path)
        is_later_model = _is_later_model(parse_again(cfg)) and heads[0].scale_x_y == 1
        if is_decoded or is_later_model or (heads[0].kind == "yolo" and may_be_yolov2(heads, hints.anchors)):
            open_facts.append("decoding")
        return heads, open_facts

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
        if self.derived and self.derived[0] == architecture_of(network):
            return self.derived[1]
        found = matched(self.convolutions, network, str(self.path))
        if isinstance(found, str):
            raise WeightsError(
                f"{self.path} does not fit {network.path}: {found}.",
                "Give the cfg of its network, or none: it is then derived from the graph.",
            )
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
        self, proven: Normalization, options: ImportOptions, found: Mapping[int, GraphConvolution], network: Network
    ) -> tuple[Fact[ForeignRange], int]:
        """With the factor for the first kernels. Fed as `proven`, the graph computes the network.

        That is its range, unless it is 0 to 1. Then its first kernel may still hold a division by 255.
        """
        name: ForeignRange = next((name for name, each in RANGES.items() if each == proven), 255)
        if name != 1:
            fact = Fact[ForeignRange](name, "stored", _GROUND)
            refuse_other_range(self.path, fact, options)
            return fact, 1
        if options.source_range not in (None, *PLAIN_RANGES):
            raise UsageError(
                f"{self.path} takes --source-range {options.source_range} only with a first layer that {network.path} "
                "lacks.",
                "Give no cfg, and one is derived.",
            )
        if options.source_range:
            return Fact(options.source_range, "given", "--source-range"), int(options.source_range)
        if self.ports:
            return Fact(1, "stored", self.ports[0].repository), 1
        if _was_fed_fractions(next(each for each in found.values() if not each.feeders), network):
            return Fact(1, "stored", "its first batch norm's statistics"), 1
        return Fact(1, "assumed"), 1


def _was_fed_fractions(first: GraphConvolution, network: Network) -> bool:
    """Whether its batch norm saw pixels of the spread that those from 0 to 1 have, and not centred on 0."""
    norm = next(iter(first.after), None)
    kernel = np.asarray(first.kernel.oihw, np.float32)
    if not isinstance(norm, Norm) or kernel.shape[1] != network.input_shape.channels:
        return False
    image_chw = builtin_image(network.input_shape).transpose(2, 0, 1).astype(np.float32) / np.float32(255)
    spreads = convolve(image_chw, kernel, (2, 2), 0, 1).std(axis=(1, 2))
    ratio = np.median(spreads / np.sqrt(np.abs(norm.variance) + norm.epsilon))
    sums = kernel.sum(axis=(1, 2, 3))
    means = norm.mean - (0 if first.kernel.bias is None else np.ravel(first.kernel.bias))
    return bool(1 / _ALIKE < ratio < _ALIKE and sums @ means > _LEAST_MEAN * (sums @ sums))


def _is_later_model(network: Network) -> bool:
    """Whether it is built as YOLOv4 and its successors are, which scale their centres or square their sizes."""
    has_splits = any(isinstance(layer, Route) and layer.groups == 2 for layer in network.layers)
    return has_splits or any(getattr(layer, "activation", "") in _LATER_ACTIVATIONS for layer in network.layers)


def refuse_other_range(path: Path, stored: Fact[ForeignRange], options: ImportOptions) -> None:
    if options.source_range not in (None, stored.value):
        words = value_text("source_range", stored.value)
        raise UsageError(f"{path} takes {words}, as {stored.ground} shows.", "Drop --source-range.")


def scaled_input(weights: Weights, found: Mapping[int, GraphConvolution], factor: float) -> Weights:
    """With each kernel that reads the pixels multiplied by `factor`."""
    scaled = list(weights)
    for index, each in found.items():
        if not each.feeders and factor != 1:
            scaled[index] = weights[index] | {"kernel": weights[index]["kernel"] * np.float32(factor)}
    return tuple(scaled)


def variants(cfg: Cfg, size: SizeWH) -> Iterator[tuple[Cfg, Network]]:
    """The cfg with each padding, pool border and upsampling, which no cfg states. The port's own come first."""
    own = cfg.dialect
    tried = []
    for same, border, bilinear in product(
        *((each, not each) for each in (own.same_padding, own.zero_border, own.bilinear))
    ):
        variant = replace(cfg, dialect=replace(own, same_padding=same, zero_border=border, bilinear=bilinear))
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

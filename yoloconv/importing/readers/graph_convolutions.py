"""Find the convolutions of an exported graph, and match them with a network's by how they are connected."""

import graphlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from yoloconv.darknet.layers import Convolutional, Network
from yoloconv.darknet.weights import LayerWeights, check_block
from yoloconv.errors import ModelError, WeightsError, as_damage
from yoloconv.foreign.input_range import offsets_fractions
from yoloconv.formats.file import ModelFile
from yoloconv.formats.flow import Affine, Kernel, Norm, Step
from yoloconv.importing.readers.convolutions import convolutions_of, shape_text
from yoloconv.tensors import Array

K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True)
class GraphConvolution:
    """A convolution, with all that follows it by channel."""

    name: str
    result: str  # the tensor that enters its activation
    kernel: Kernel
    after: tuple[Affine | Norm, ...]
    feeders: frozenset[str]  # the nearest convolutions before it

    def folded(self) -> tuple[Array, Array]:
        """The scale and shift of each filter."""
        scale = np.ones(len(self.kernel.oihw))
        shift = np.zeros(len(self.kernel.oihw))
        bias = Affine(shift=0.0 if self.kernel.bias is None else self.kernel.bias)
        for effect in map(as_affine, (bias, *self.after)):
            scale = scale * effect.scale
            shift = shift * effect.scale + effect.shift
        return scale, shift

    def weights_for(self, layer: Convolutional, label: str) -> LayerWeights:
        """A batch norm keeps its statistics, so that training can go on."""
        (scale, shift) = self.folded()
        kernel = self.kernel.oihw
        after = self.after
        if "gamma" not in layer.blocks:
            blocks = {"kernel": kernel * scale.astype(np.float32)[:, None, None, None], "bias": shift}
        elif self.kernel.bias is None and len(after) == 1 and isinstance(norm := after[0], Norm):
            variance = norm.variance.astype(np.float64) + (norm.epsilon - layer.epsilon)
            blocks = {"kernel": kernel, "bias": norm.beta, "gamma": norm.gamma, "mean": norm.mean, "variance": variance}
        else:
            variance = np.full(len(scale), 1 - layer.epsilon)
            blocks = {"kernel": kernel, "bias": shift, "gamma": scale, "mean": 0 * scale, "variance": variance}
        weights = {name: np.array(block, np.float32, order="C") for name, block in blocks.items()}
        for name in weights.keys() - {"variance"}:
            check_block(weights[name], name, f"{label}: {self.name!r}")
        return weights


def as_affine(effect: Affine | Norm) -> Affine:
    if isinstance(effect, Affine):
        return effect
    factor = effect.gamma / np.sqrt(effect.variance.astype(np.float64) + effect.epsilon)
    return Affine(factor, effect.beta - effect.mean * factor)


def steps_of(graph: ModelFile, label: str) -> list[Step]:
    """Each tensor is made once and not from itself, so every walk along them ends."""
    with as_damage(label, graph.format.title, ModelError):
        steps = graph.format.steps(graph.content, label)
        for step in steps:
            if isinstance(step.effect, Kernel) and step.effect.oihw.ndim != 4:
                raise ValueError(f"the kernel of {step.outputs[0]!r} does not have four axes")
        passing = [step for step in steps if step.effect is not None]
        feeders = {step.outputs[0]: step.inputs for step in passing}
        if len(feeders) < len(passing):
            raise ValueError("two nodes make one tensor")
        graphlib.TopologicalSorter(feeders).prepare()
    return steps


def divides_by_255(steps: Sequence[Step]) -> bool:
    """Whether ops before the first convolution scale the pixels down, by 255 or by that times a deviation."""
    makers = {name: step for step in steps for name in step.outputs}
    step = next((step for step in steps if isinstance(step.effect, Kernel)), None)
    scale = 1.0
    for _ in steps:  # upstream, and no further in a graph with a circle
        if step is None:
            break
        if isinstance(step.effect, Kernel):
            scale = 1.0
        elif step.effect:
            scale *= float(np.mean(as_affine(step.effect).scale))
        step = makers.get(step.inputs[0]) if step.inputs else None
    return 1 / 300 < scale < 1 / 50


def expects_fractions(steps: Sequence[Step], label: str) -> bool:
    """Whether the first convolution reads the input as it is, and is made for pixels from 0 to 1."""
    first = next(each for each in convolutions_in(steps, label) if not each.feeders)
    makers = {name: step for step in steps for name in step.outputs}
    before = upstream([first.name], lambda name: makers[name].inputs if name in makers else (), lambda name: False)
    if any(makers[name].effect for name in before & makers.keys() - {first.name}):
        return False
    scale, shift = first.folded()
    return offsets_fractions(scale * first.kernel.oihw.sum(axis=(1, 2, 3)), shift)


def convolutions_in(steps: Sequence[Step], label: str) -> list[GraphConvolution]:
    makers = {name: step for step in steps for name in step.outputs}
    readers = defaultdict(list)
    for step in steps:
        for name in set(step.inputs):
            readers[name].append(step)
        if step.has_other_weights:
            raise WeightsError(
                f"{label}: its {step.op} {step.outputs[0]!r} has weights that no plain YOLO layer has. It may be an "
                "attention block, and the model would be wrong without it.",
                "Run it as it is, with `yoloconv detect`.",
            )
    found = []
    for step in steps:
        kernel = step.effect
        if isinstance(kernel, Kernel):
            result = step.outputs[0]
            after = []
            while len(readers[result]) == 1 and not makers[result].fused:
                effect = readers[result][0].effect
                if not (isinstance(effect, Affine | Norm) and is_by_channel(effect, len(kernel.oihw))):
                    break
                if not _does_nothing(effect):
                    after.append(effect)
                result = readers[result][0].outputs[0]
            feeders = nearest(
                step.inputs,
                lambda name: makers[name].inputs if name in makers else (),
                lambda name: name in makers and isinstance(makers[name].effect, Kernel),
            )
            found.append(GraphConvolution(step.outputs[0], result, kernel, tuple(after), feeders))
    if not found:
        raise WeightsError(
            f"{label} holds no convolution with stored float weights.", "Check that it is frozen, and a YOLO model."
        )
    return found


def matched(found: Sequence[GraphConvolution], network: Network, label: str) -> dict[int, GraphConvolution] | str:
    """The graph's convolution for each layer, or else the reason why they do not match.

    Many layers share a shape, but not also those of all the layers before and after them.
    """
    layers = convolutions_of(network, label)
    indices = {layer.index for layer in layers}
    shapes: dict[int | str, Hashable] = {layer.index: layer.kernel_shape for layer in layers}
    shapes |= {each.name: each.kernel.oihw.shape for each in found}
    feeders: dict[int | str, Collection[int | str]] = {each.name: each.feeders for each in found}
    for layer in layers:
        feeders[layer.index] = nearest(layer.input_layers, network.inputs_of, indices.__contains__)
    for marks in _refinements(shapes, feeders):
        spare = Counter(marks[each.name] for each in found)
        spare.subtract(marks[layer.index] for layer in layers)
        if lacking := [layer for layer in layers if spare[marks[layer.index]] < 0]:
            how = "" if marks is shapes else " between the same layers"
            return f"it lacks {lacking[0].origin}, with {shape_text(lacking[0].kernel_shape)}{how}"
        if extra := [each for each in found if spare[marks[each.name]] > 0]:
            return f"there is no layer for {extra[0].name!r}, with {shape_text(extra[0].kernel.oihw.shape)}"
    waiting = defaultdict(list)
    for each in found:
        waiting[marks[each.name]].append(each)
    return {layer.index: waiting[marks[layer.index]].pop(0) for layer in layers}


def is_by_channel(effect: Affine | Norm, filters: int) -> bool:
    return all(np.size(part) in (1, filters) for part in effect)


def _does_nothing(effect: Affine | Norm) -> bool:
    return all(isinstance(part, float) for part in effect) and effect == Affine()


def nearest(starts: Sequence[K], inputs_of: Callable[[K], Sequence[K]], is_wanted: Callable[[K], bool]) -> frozenset[K]:
    """The first wanted node on each path back from `starts`, which count too."""
    return frozenset(filter(is_wanted, upstream(starts, inputs_of, is_wanted)))


def upstream(starts: Sequence[K], inputs_of: Callable[[K], Sequence[K]], is_end: Callable[[K], bool]) -> set[K]:
    """All the nodes on the paths back from `starts`, each as far as its first end."""
    waiting = list(starts)
    seen = set(starts)
    while waiting:
        key = waiting.pop()
        if not is_end(key):
            earlier = set(inputs_of(key)) - seen
            waiting += earlier
            seen |= earlier
    return seen


def _refinements(marks: Mapping[K, Hashable], feeders: Mapping[K, Collection[K]]) -> Iterator[Mapping[K, Hashable]]:
    """Each round tells nodes apart by the marks of their neighbours, until no more can be."""
    readers: dict[K, list[K]] = defaultdict(list)
    for key, own in feeders.items():
        for feeder in own:
            readers[feeder].append(key)
    count = 0
    while len(set(marks.values())) > count:
        count = len(set(marks.values()))
        yield marks
        numbers: dict[Hashable, int] = {}
        renumbered = {}
        for key, mark in marks.items():
            around = (frozenset(Counter(marks[other] for other in side[key]).items()) for side in (feeders, readers))
            renumbered[key] = numbers.setdefault((mark, *around), len(numbers))
        marks = renumbered
    yield marks

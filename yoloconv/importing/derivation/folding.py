"""Fold a graph's steps into Darknet's layers.

An activation is known by its curve, which its steps are run on. Any other layer is known by the values that the graph
gives for one image. So it does not matter how an exporter spelt either.
"""

import graphlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from yoloconv.darknet.layers import Shape
from yoloconv.darknet.sections import Dialect
from yoloconv.errors import WeightsError
from yoloconv.foreign.conventions import Normalization
from yoloconv.formats.elementwise import plain_op
from yoloconv.formats.flow import Affine, Kernel, Norm, Step, Window
from yoloconv.importing.derivation import candidates
from yoloconv.importing.derivation.candidates import Match, as_map
from yoloconv.importing.derivation.nodes import End, Folded, Node, scaled, with_activation
from yoloconv.importing.readers.graph_convolutions import GraphConvolution, as_affine, is_by_channel, upstream
from yoloconv.reference.activations import ACTIVATIONS
from yoloconv.tensors import Array, Dims

Trace = Callable[[Sequence[str]], Mapping[str, Array]]  # these tensors for one image, without the batch axis
_POINTS = np.r_[-80, -30, np.linspace(-12, 12, 601) + 0.0013, 30, 80]
_CURVES = {
    name: np.asarray(function(_POINTS))
    for name, function in ACTIVATIONS.items()
    if not name.startswith("normalize") and name != "revleaky"
}
# The ops that only move, repeat or pool values. Any other could act on values that the one image does not reach.
_MOVING = re.compile(
    "concat|split|slice|getitem|gather|reshape|flatten|squeeze|expand|transpose|permute|tile|pack|broadcast|pad|"
    "resiz|upsampl|pool|mean|spacetodepth|depthtospace|extractimagepatches"
)
_REPEATING = re.compile("^(expand|tile|broadcastto)$")


class _Known(NamedTuple):
    """A tensor that holds a layer's result, after a function that `curve` shows."""

    node: Node
    curve: Array
    axes: Dims


class _Moved(NamedTuple):
    """A tensor whose values have been moved about, and that is no layer's result yet."""

    sources: tuple[str, ...]
    step: Step  # that began it
    window: Window | None


class Trial(NamedTuple):
    """One run of the graph."""

    fed_chw: Array
    trace: Trace


def fold(
    steps: Sequence[Step], convolutions: Sequence[GraphConvolution], trial: Trial, feeding: Normalization, label: object
) -> Folded:
    """`feeding` is how the graph's program turns pixels into its input. The layers take them from 0 to 1."""
    with np.errstate(all="ignore"):
        return _Folder(steps, convolutions, trial.fed_chw, feeding, label).folded(trial.trace)


class _Folder:
    def __init__(
        self,
        steps: Sequence[Step],
        convolutions: Sequence[GraphConvolution],
        fed_chw: Array,
        feeding: Normalization,
        label: object,
    ) -> None:
        self._label = label
        self._convolutions = {each.name: each for each in convolutions}
        self._makers = {name: step for step in steps for name in step.outputs if step.inputs}
        self._readers: dict[str, list[Step]] = defaultdict(list)
        for step in steps:
            for name in set(step.inputs):
                self._readers[name].append(step)
        self._tensors: dict[str, _Known | _Moved] = {}
        self._values: Mapping[str, Array] = {}
        self._image = Node("net", {}, (), Shape(*fed_chw.shape))
        self._feeding = Affine(np.divide(255, feeding.std), -np.divide(feeding.mean, feeding.std))
        self._image_chw = (fed_chw - np.reshape(self._feeding.shift, (-1, 1, 1))) / np.reshape(
            self._feeding.scale, (-1, 1, 1)
        )
        self._activated: dict[tuple[Node, str], Node] = {}
        self._habits: dict[str, dict[bool, Step]] = defaultdict(dict)  # the first step that needs each value

    def folded(self, trace: Trace) -> Folded:
        fed = {name for each in self._convolutions.values() for name in each.feeders}
        last = [each for each in self._convolutions.values() if each.name not in fed]
        steps, inputs = self._before([each.result for each in last])
        with_values = [step for step in steps if isinstance(step.effect, Kernel) or not (step.function or step.effect)]
        read = [name for step in steps for name in step.inputs]
        needed = {*read, *self._convolutions}  # an engine may drop a part of a split that nothing reads
        self._values = trace(sorted(needed & {name for step in with_values for name in (*step.inputs, *step.outputs)}))
        if len(inputs) != 1:
            raise WeightsError(
                f"{self._label}: its convolutions read {len(inputs)} inputs, and a YOLO model has one.",
                "Export it with the image as its only input.",
            )
        self._tensors[inputs[0]] = _Known(scaled(self._image, self._feeding, inputs[0]), _POINTS, ())
        for step in steps:
            if isinstance(step.effect, Kernel):
                self._convolve(step, step.effect)
            elif step.outputs[0] not in self._tensors:  # or else it is part of a convolution
                self._follow(step)
        habits = {name: next(iter(needs)) for name, needs in self._habits.items() if needs}
        return Folded(self._image, list(map(self._end, last)), Dialect(**habits))

    def _before(self, names: Sequence[str]) -> tuple[list[Step], list[str]]:
        """The steps that lead to these tensors, each after those that it reads, and the graph's inputs among them."""

        def inputs_of(name: str) -> tuple[str, ...]:
            return self._makers[name].inputs if name in self._makers else ()

        needed = upstream(names, inputs_of, lambda name: False)
        needs = {name: inputs_of(name) for name in self._makers if name in needed}
        try:
            order = list(graphlib.TopologicalSorter(needs).static_order())
        except graphlib.CycleError as cause:
            raise self._refusal(self._makers[cause.args[1][0]], "is part of a loop") from None
        steps = {self._makers[name].outputs: self._makers[name] for name in order if name in self._makers}
        return list(steps.values()), [name for name in order if name not in self._makers]

    def _convolve(self, step: Step, kernel: Kernel) -> None:
        read = self._tensors[step.inputs[0]]
        names = read.sources if isinstance(read, _Moved) else step.inputs
        whole, x = self._source(names[0])
        source = whole
        window = step.window or Window((1, 1), (1, 1))
        result = self._value(step, step.outputs[0])
        matches = candidates.convolutions(x, kernel, window, result, step.fused)
        if not matches and isinstance(read, _Moved):
            # Without grouped convolutions, an exporter pads the map and then splits it.
            for part, group in _groups_of(whole, x, kernel.oihw.shape[1]):
                matches = candidates.convolutions(group, kernel, window, result, step.fused)
                if matches:
                    source = part
                    break
            if not matches:
                raise self._refusal(read.step)
        match = self._chosen(matches, step)
        own = self._convolutions[step.outputs[0]]
        options = dict(match.candidate.options)
        if any(isinstance(effect, Norm) for effect in own.after):
            options = {"batch_normalize": 1, **options}
        node = Node("convolutional", options, (source,), match.shape, own)
        fused = self._makers[own.result].fused
        name = step.outputs[0]
        while name != own.result:
            self._tensors[name] = _Known(node, _POINTS, match.axes)
            name = self._readers[name][0].outputs[0]
        self._tensors[name] = _Known(node, fused(_POINTS) if fused else _POINTS, match.axes)

    def _follow(self, step: Step) -> None:
        read = [self._tensors[name] for name in step.inputs]
        known = [each for each in read if isinstance(each, _Known)]
        if step.function and len(known) == len(read):
            made = self._computed(step, known)
            self._tensors[step.outputs[0]] = made._replace(curve=step.fused(made.curve)) if step.fused else made
        elif step.function and len(read) == 1 and _name_of(step.function(_POINTS)) == "linear":
            self._tensors[step.outputs[0]] = read[0]
        elif step.function:
            raise self._refusal(next(each.step for each in read if isinstance(each, _Moved)))
        elif isinstance(step.effect, Affine | Norm) and isinstance(read[0], _Known):
            node = self._node(step.inputs[0])
            if not is_by_channel(step.effect, node.shape.channels):
                raise self._refusal(step)
            node = scaled(node, as_affine(step.effect), step.outputs[0])
            self._tensors[step.outputs[0]] = _Known(node, step.fused(_POINTS) if step.fused else _POINTS, read[0].axes)
        elif _REPEATING.search(plain_op(step.op)) and known and known[0].node.shape[1:] == (1, 1):
            self._tensors[step.outputs[0]] = known[0]  # a product broadcasts it anyway
        elif _MOVING.search(plain_op(step.op)) and not step.effect:
            self._move(step, read)
        else:
            raise self._refusal(step)

    def _computed(self, step: Step, read: Sequence[_Known]) -> _Known:
        """A further step of one layer's activation, or the sum or the product of several layers."""
        assert step.function
        if all(each.node is read[0].node for each in read):
            return read[0]._replace(curve=step.function(*(each.curve for each in read)))
        return self._combined(step, read)

    def _combined(self, step: Step, read: Sequence[_Known]) -> _Known:
        assert step.function
        operands = [np.array([3.0 + 2 * number]) for number in range(len(read))]
        value = step.function(*operands)
        nodes = sorted(map(self._node, step.inputs), key=lambda node: node.shape.size)
        shape = nodes[-1].shape
        axes = max(read, key=lambda each: each.node.shape.size).axes
        are_alike = nodes[0].shape == shape
        if are_alike and all(node.shape == shape for node in nodes) and value == np.sum(operands):
            total = nodes[0]
            for node in nodes[1:]:
                total = Node("shortcut", {}, (total, node), shape)
            return _Known(total, _POINTS, axes)
        if len(nodes) == 2 and value == np.prod(operands):
            if are_alike:
                return _Known(Node("sam", {}, tuple(nodes), shape), _POINTS, axes)
            if nodes[0].shape in ((shape.channels, 1, 1), (1, *shape[1:])):
                options = {} if nodes[0].shape.channels == shape.channels else {"scale_wh": 1}
                return _Known(Node("scale_channels", options, tuple(nodes), shape), _POINTS, axes)
        raise self._refusal(step)

    def _move(self, step: Step, read: Sequence[_Known | _Moved]) -> None:
        moved = [each for each in read if isinstance(each, _Moved)]
        names: list[str] = []
        for name, each in zip(step.inputs, read, strict=True):
            names += each.sources if isinstance(each, _Moved) else [name]
        nodes = [self._node(name) for name in names]
        maps = {node: self._source(name)[1] for node, name in zip(nodes, names, strict=True)}
        window = step.window or next((each.window for each in moved if each.window), None)
        for output in step.outputs:
            matches = []
            if output in self._values:
                matches = candidates.rearrangements([maps[node] for node in nodes], window, self._values[output])
            if not matches:
                began = moved[0].step if moved and not step.window else step
                sources = names if len(maps) > 1 else names[:1]  # parts of one map count as that map
                self._tensors[output] = _Moved(tuple(sources), began, window)
                continue
            match = self._chosen(matches, step)
            section, options, _ = match.candidate
            inputs = tuple(nodes) if section == "route" and not options else (nodes[0],)
            node = nodes[0] if section == "dropout" else Node(section, options, inputs, match.shape)
            self._tensors[output] = _Known(node, _POINTS, match.axes)

    def _chosen(self, matches: Sequence[Match], step: Step) -> Match:
        """A habit counts only where the other way gives other values, and then it must hold for all layers."""
        if not matches:
            raise self._refusal(step)
        match = matches[0]
        if match.candidate.habit:
            name, value = match.candidate.habit
            if not any(each.candidate.habit == (name, not value) for each in matches):
                self._habits[name].setdefault(value, step)
                if other := self._habits[name].get(not value):
                    raise self._refusal(step, f"pads or upsamples in another way than {other.outputs[0]!r} does")
        return match

    def _node(self, name: str) -> Node:
        """The layer whose result a tensor holds, with the activation that it has been through."""
        known = self._tensors[name]
        assert isinstance(known, _Known)
        activation = _name_of(known.curve)
        key = known.node, activation or f"tensor {name}"  # an exporter may call a tensor "relu"
        if key in self._activated:
            return self._activated[key]
        if activation:
            node = with_activation(known.node, activation)
        elif line := _line_of(known.curve):
            node = scaled(known.node, line, name)
        else:
            node = self._in_two_layers(name, known)
        self._activated[key] = node
        return node

    def _in_two_layers(self, name: str, known: _Known) -> Node:
        """A curve that no activation has may be that of one after another, or a sum or a product of two."""
        step = self._makers[name]
        with suppress(WeightsError):
            if step.function and len(step.inputs) > 1:
                node = self._combined(step, [known] * len(step.inputs)).node
                activation = _name_of(step.fused(_POINTS)) if step.fused else "linear"
            elif step.function and not step.fused:
                node = self._node(step.inputs[0])
                activation = _name_of(step.function(_POINTS))
            else:
                activation = None
            if activation:
                return with_activation(node, activation)
        raise self._refusal(step, "ends an activation that Darknet does not have")

    def _source(self, name: str) -> tuple[Node, Array]:
        node = self._node(name)
        known = self._tensors[name]
        assert isinstance(known, _Known)
        if node is self._image:
            return node, np.asarray(self._image_chw, np.float32)
        if node.scaling and node.inputs[0] is self._image:
            scale, shift = (np.reshape(part, (-1, 1, 1)) for part in node.scaling)
            return node, np.asarray(self._image_chw * scale + shift, np.float32)
        if not known.axes and known.node.shape.size > known.node.shape.channels:  # an activation of the image itself
            raise self._refusal(self._makers[name])
        return node, as_map(self._value(self._readers[name][0], name), known.axes)

    def _value(self, step: Step, name: str) -> Array:
        if name not in self._values or not np.isfinite(self._values[name]).all():
            raise self._refusal(step, "gives no finite values that can be read")
        return self._values[name]

    def _end(self, convolution: GraphConvolution) -> End:
        """Its activation is what all of its values go through before anything else happens to them."""
        known = self._tensors[convolution.result]
        assert isinstance(known, _Known)
        curves = {convolution.result: known.curve}
        name = convolution.result
        waiting = list(self._readers[name])
        while waiting and all(step.function for step in waiting):
            step = next((step for step in waiting if curves.keys() >= set(step.inputs)), None)
            if step is None or step.outputs[0] in curves:
                raise self._refusal(waiting[0], "joins a head with another map")
            assert step.function
            name = step.outputs[0]
            curves[name] = step.function(*(curves[each] for each in step.inputs))
            waiting = [each for each in waiting if each is not step] + self._readers[name]
            waiting = list({each.outputs: each for each in waiting}.values())
        for reader in waiting:
            if "maxpool" in plain_op(reader.op):
                raise self._refusal(reader, "pools a head")
        raw = as_map(self._values[convolution.name], known.axes)
        bias = 0 if convolution.kernel.bias is None else np.reshape(convolution.kernel.bias, (-1, 1, 1))
        scale, shift = convolution.folded()
        values_chw = np.asarray((raw - bias) * scale[:, None, None] + shift[:, None, None], np.float32)
        return End(known.node, values_chw, _name_of(curves[name]) or "linear", self._scale_after(convolution.result))

    def _scale_after(self, head: str) -> float | None:
        def outputs_of(name: str) -> list[str]:
            return [output for step in self._readers[name] if len(set(step.inputs)) == 1 for output in step.outputs]

        scales = set()
        for name in upstream([head], outputs_of, lambda name: False) - {head}:
            function = self._makers[name].function
            if function and len(self._makers[name].inputs) == 1 and _name_of(function(_POINTS)) == "logistic":
                effects = (step.effect for step in self._readers[name] if step.function)
                scales |= {round(float(np.mean(each.scale)), 4) for each in effects if isinstance(each, Affine)}
        return next((scale for scale in sorted(scales) if 1 < scale < 2), None)

    def _refusal(self, step: Step, what: str = "computes something that no layer of Darknet does") -> WeightsError:
        return WeightsError(
            f"{self._label}: its node {step.outputs[0]!r} ({step.op}) {what}, so no cfg can be made for it.",
            "If it was trained from a cfg, give that. `yoloconv detect` runs an exported file as it is.",
        )


def _groups_of(node: Node, x: Array, depth: int) -> Iterator[tuple[Node, Array]]:
    groups, rest = divmod(len(x), depth)
    for number in range(0 if rest else groups):
        options = {"groups": groups, "group_id": number}
        yield Node("route", options, (node,), node.shape._replace(channels=depth)), x[number * depth :][:depth]


def _line_of(curve: Array) -> Affine | None:
    scale, shift = np.polyfit(_POINTS, np.nan_to_num(curve), 1)
    if np.allclose(curve, scale * _POINTS + shift, 1e-6, 1e-6 * abs(scale)):
        return Affine(scale, shift)
    return None


def _name_of(curve: Array) -> str | None:
    return next((name for name, own in _CURVES.items() if np.allclose(curve, own, 1e-4, 2e-4)), None)

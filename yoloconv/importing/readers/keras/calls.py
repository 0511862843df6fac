"""A Keras model's config as a flat list of calls, in whichever way Keras 2 or 3 wrote it."""

import graphlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from yoloconv.importing.readers.containers.contents import KerasModel, StoredTensor

_MODELS = ("Model", "Functional", "Sequential")


class Operand(NamedTuple):
    """A tensor, where the other operands are constants."""

    name: str


@dataclass(frozen=True)
class Call:
    """One use of a layer or a TensorFlow op."""

    name: str
    kind: str  # the layer's class, or the op's name
    operands: tuple[Any, ...]
    settings: dict[str, Any]  # the layer's config, and the keywords of the call
    weights: dict[str, StoredTensor] = field(default_factory=dict)  # by their last name, such as "kernel"

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(operand.name for operand in self.operands if isinstance(operand, Operand))

    def output(self, number: int) -> str:
        return _output_name(self.name, number)

    def __str__(self) -> str:
        keys = ("padding", "strides", "interpolation", "method", "activation", "alpha", "negative_slope", "max_value")
        told = [f"{key}={self.settings[key]}" for key in keys if self.settings.get(key) not in (None, "linear")]
        return f"{self.name!r} ({', '.join([self.kind, *told])})"


def _output_name(call: str, number: int) -> str:
    return f"{call}:{number}" if number else call


def calls_of(model: KerasModel) -> list[Call]:
    """The model's calls, each after those whose results it reads."""
    calls = list(_within(model.config, "", None, model, None))
    makers = {call.name: call for call in calls}
    needs = {call.name: [re.sub(r":\d+$", "", name) for name in call.inputs] for call in calls}
    return [makers[name] for name in graphlib.TopologicalSorter(needs).static_order()]


def _within(
    entry: dict[str, Any], prefix: str, given: Sequence[Any] | None, model: KerasModel, outermost: str | None
) -> Iterator[Call]:
    """The calls of a model. An inner one is `given` its inputs, and its outputs take the name of its own call."""
    layers, inputs, outputs = _graph_of(entry)
    is_model = {_name_of(layer): layer["class_name"] in _MODELS for layer in layers}
    uses = {_name_of(layer): len(layer["inbound_nodes"]) for layer in layers}

    def operand(name: str, node: int, number: int) -> Operand:
        use = 0
        if uses[name] > 1:
            use = node - 1 if is_model[name] else node  # an inner model's first node is its own input
        return Operand(_output_name(_call_name(prefix, name, use), number))

    for layer in layers:
        name = _name_of(layer)
        if not layer["inbound_nodes"]:
            if given is None:
                yield Call(name, "InputLayer", (), layer["config"])
            else:
                place = [each[0] for each in inputs].index(name)
                yield Call(prefix + name, "Identity", (given[place],), {})
        for use, node in enumerate(layer["inbound_nodes"]):
            call_name = _call_name(prefix, name, use)
            operands, keywords = _arguments(node, operand)
            if is_model[name]:
                yield from _within(layer, f"{call_name}/", operands, model, outermost or name)
            else:
                weights = _weights_of(model, outermost, name)
                yield _call(call_name, layer, operands, keywords, weights)
    if given is not None:
        yield Call(prefix.removesuffix("/"), "Outputs", tuple(operand(*each) for each in outputs), {})


def _call_name(prefix: str, layer: str, use: int) -> str:
    return f"{prefix}{layer}#{use}" if use else prefix + layer


def _name_of(layer: dict[str, Any]) -> str:
    return str(layer.get("name") or layer["config"]["name"])


def _graph_of(entry: dict[str, Any]) -> tuple[list[dict[str, Any]], list[Any], list[Any]]:
    """A model's layers, inputs and outputs. A Sequential one does not spell out how they connect."""
    config = entry["config"]
    if entry["class_name"] != "Sequential":
        return config["layers"], _references(config["input_layers"]), _references(config["output_layers"])
    listed = config["layers"] if isinstance(config, dict) else config
    layers = [{"class_name": "InputLayer", "name": "input", "config": listed[0]["config"], "inbound_nodes": []}]
    for layer in listed:
        if layer["class_name"] != "InputLayer":
            layers.append(layer | {"inbound_nodes": [[[_name_of(layers[-1]), 0, 0]]]})
    return layers, [["input", 0, 0]], [[_name_of(layers[-1]), 0, 0]]


def _references(nested: Any) -> list[Any]:
    if _is_reference(nested):
        return [nested[:3]]
    inner = nested.values() if isinstance(nested, dict) else nested
    return [reference for each in inner for reference in _references(each)]


def _is_reference(value: Any) -> bool:
    """As Keras 2 writes one: the layer, its node, the node's output, and perhaps the keywords of the call."""
    return isinstance(value, list) and len(value) in (3, 4) and isinstance(value[0], str) and isinstance(value[1], int)


def _arguments(node: Any, operand: Callable[[str, int, int], Operand]) -> tuple[list[Any], dict[str, Any]]:
    keywords: dict[str, Any] = {}

    def resolved(value: Any) -> Any:
        if isinstance(value, dict) and value.get("class_name") == "__keras_tensor__":
            return operand(*value["config"]["keras_history"])
        if isinstance(value, dict) and value.get("class_name") == "__tuple__":
            return resolved(value.get("items") or value["config"]["value"])
        if _is_reference(value):
            for key, keyword in dict(*value[3:]).items():
                keywords[key] = resolved(keyword)
            return value[2] if value[0] == "_CONSTANT_VALUE" else operand(*value[:3])
        if isinstance(value, list):
            return [resolved(each) for each in value]
        return value

    if isinstance(node, dict):  # Keras 3
        keywords |= {key: resolved(value) for key, value in node.get("kwargs", {}).items()}
        node = node["args"]
    arguments = resolved(node)
    operands: list[Any] = []
    for each in arguments if isinstance(arguments, list) else [arguments]:
        holds_tensors = isinstance(each, list) and any(isinstance(inner, Operand) for inner in each)
        operands += each if holds_tensors else [each]
    return operands, keywords


def _call(
    name: str, layer: dict[str, Any], operands: list[Any], keywords: dict[str, Any], weights: dict[str, StoredTensor]
) -> Call:
    kind = layer["class_name"].rpartition(">")[2]  # less the package of a registered class
    config = layer["config"]
    if kind == "TensorFlowOpLayer":
        for place, constant in sorted(config.get("constants", {}).items(), key=lambda pair: int(pair[0])):
            operands.insert(int(place), constant)
        attributes = config["node_def"].get("attr", {})
        settings = {key: next(iter(value.values()), None) for key, value in attributes.items()}
        return Call(name, config["node_def"]["op"], tuple(operands), settings)
    if kind in ("TFOpLambda", "SlicingOpLambda"):
        if "y" in keywords:
            operands.append(keywords.pop("y"))
        return Call(name, f"tf.{config['function']}", tuple(operands), keywords)
    return Call(name, kind, tuple(operands), config | keywords, weights)


def _weights_of(model: KerasModel, outermost: str | None, layer: str) -> dict[str, StoredTensor]:
    """An inner model keeps all its layers' weights in one group, where TensorFlow may have numbered them again."""
    group = model.weights.get(outermost or layer, {})
    if outermost:
        scopes = {name: f"/{name}".rpartition("/")[0] for name in group}
        names = [name for name, scope in scopes.items() if scope.endswith(f"/{layer}")]
        if not names and re.search(r"_\d+$", layer):  # a name without a number cannot be told from its siblings
            names = [name for name, scope in scopes.items() if re.search(rf"/{re.escape(layer)}_\d+$", scope)]
        group = {name: group[name] for name in names}
    return {name.rpartition("/")[2]: tensor for name, tensor in group.items()}

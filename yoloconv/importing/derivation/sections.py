"""Put the layers in an order, and write them as the sections of a cfg."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from yoloconv.contract.recipe import numbered_anchors
from yoloconv.darknet.layers import INPUT, Decoding
from yoloconv.darknet.sections import Cfg, Section, split_sections
from yoloconv.importing.derivation.candidates import section_of
from yoloconv.importing.derivation.nodes import End, Folded, Node
from yoloconv.importing.readers.graph_convolutions import GraphConvolution, nearest, upstream
from yoloconv.importing.recipe.given_anchors import listed

_WITH_ACTIVATION = ("convolutional", "shortcut")
# Darknet's usual settings, for training it further.
_TRAINING = {
    "batch": 64,
    "subdivisions": 16,
    "momentum": 0.9,
    "decay": 0.0005,
    "learning_rate": 0.001,
    "burn_in": 1000,
    "max_batches": 6000,
    "policy": "steps",
    "steps": "4800,5400",
    "scales": ".1,.1",
}


def cfg_of(
    folded: Folded, ends: Sequence[End], heads: Sequence[Decoding], size_wh: tuple[int, int], path: object
) -> tuple[Cfg, dict[int, GraphConvolution]]:
    """With the graph's convolution for each layer. Without `heads`, it is a classifier."""
    writer = _Writer(folded.image, ends)
    for number, end in enumerate(ends):
        writer.add_all_before(end.node)
        writer.activate("logistic" if heads and heads[number].new_coords else end.activation)
        if heads:
            writer.sections.append(_head(heads, number))
        else:
            writer.sections += [section_of("avgpool", {}), section_of("softmax", {})]
    width, height = size_wh
    net = section_of("net", {"width": width, "height": height, "channels": folded.image.shape.channels, **_TRAINING})
    text = Cfg("", net, tuple(writer.sections)).text()
    return replace(split_sections(text, str(path)), dialect=folded.dialect), writer.convolutions


class _Writer:
    def __init__(self, image: Node, ends: Sequence[End]) -> None:
        self.sections: list[Section] = []
        self.convolutions: dict[int, GraphConvolution] = {}
        self._indices = {image: INPUT}
        nodes = _nodes_before([end.node for end in ends])
        self._readers = Counter(source for node in nodes for source in node.inputs)
        first = next(node for node in nodes if image in node.inputs)
        if self._readers[image] > 1 or first.section == "route" or len(first.inputs) > 1:  # no layer can name the image
            self._indices[image] = self._append("maxpool", {"size": 1, "stride": 1})

    def add_all_before(self, last: Node) -> None:
        """An activation comes straight after its layer, so that it can go into that one's section."""
        for node in sorted(_nodes_before([last]), key=_place):
            if node not in self._indices:
                self._add(node)

    def activate(self, activation: object) -> None:
        last = self.sections[-1]
        options = {option.key: option.value for option in last.options}
        self.sections[-1] = section_of(last.name, options | {"activation": activation})

    def _add(self, node: Node) -> None:
        source = node.inputs[0]
        if node.section == "activation" and source.section in _WITH_ACTIVATION and self._readers[source] == 1:
            self.activate(node.options["activation"])
            self._indices[node] = self._indices[source]
            return
        if node.section == "route":
            self._indices[node] = self._append("route", {"layers": self._relative(node.inputs), **node.options})
            return
        inputs = node.inputs
        if node.section in ("shortcut", "sam"):  # either may be the previous layer
            inputs = tuple(sorted(inputs, key=self._indices.__getitem__, reverse=True))
        if self._indices[inputs[0]] != len(self.sections) - 1:
            self._append("route", {"layers": self._relative(inputs[:1])})
        options = dict(node.options)
        if inputs[1:]:
            options["from"] = self._relative(inputs[1:])
        if node.section in _WITH_ACTIVATION:
            options["activation"] = "linear"
        self._indices[node] = self._append(node.section, options)
        if node.convolution:
            before = nearest(node.inputs, lambda each: each.inputs, lambda each: each.convolution is not None)
            feeders = frozenset(each.convolution.name for each in before if each.convolution)
            self.convolutions[self._indices[node]] = replace(node.convolution, feeders=feeders)

    def _append(self, name: str, options: Mapping[str, object]) -> int:
        self.sections.append(section_of(name, options))
        return len(self.sections) - 1

    def _relative(self, nodes: Sequence[Node]) -> str:
        return ",".join(str(self._indices[node] - len(self.sections)) for node in nodes)


def _nodes_before(last: Sequence[Node]) -> list[Node]:
    return sorted(upstream(last, lambda node: node.inputs, lambda node: False), key=lambda node: node.number)


def _place(node: Node) -> tuple[int, int]:
    if node.section == "activation":
        return _place(node.inputs[0])[0], node.number
    return node.number, 0


def _head(heads: Sequence[Decoding], number: int) -> Section:
    head = heads[number]
    if head.kind == "region":
        options = {"anchors": listed(head.anchors_wh), "classes": head.classes, "num": head.boxes_per_cell}
        ending = {"classfix": -1} if head.zero_weak_objectness else {}
        return section_of("region", {**options, "coords": 4, "softmax": int(head.softmax), **ending})
    anchors, masks = numbered_anchors(heads)
    options = {
        "mask": ",".join(map(str, masks[number])),
        "anchors": listed(anchors),
        "classes": head.classes,
        "num": len(anchors),
        "ignore_thresh": 0.7,
    }
    if head.scale_x_y != 1:
        options["scale_x_y"] = f"{head.scale_x_y:.9g}"
    if head.new_coords:
        options["new_coords"] = 1
    if head.yolo_point != "center":
        options["yolo_point"] = head.yolo_point
    return section_of(head.kind, options)

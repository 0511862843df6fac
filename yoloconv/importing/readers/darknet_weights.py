"""Darknet's .weights files. Their byte count is the only evidence of which network they belong to."""

from dataclasses import replace
from pathlib import Path

from yoloconv.contract.recipe import Recipe
from yoloconv.darknet.layers import Implicit, Network
from yoloconv.darknet.parser import try_parse, with_classes
from yoloconv.darknet.sections import Cfg
from yoloconv.darknet.weights import Header, Weights, describe_mismatch, layer_at, read_header, read_weights
from yoloconv.errors import Message, WeightsError
from yoloconv.importing.readers.weights_reader import WeightsReader
from yoloconv.importing.recipe.ports import DARKNET
from yoloconv.importing.stock import search_stock
from yoloconv.options.weights import ImportOptions

_PARTIAL = "To start a training from them, add --partial to `convert`."


class DarknetWeights(WeightsReader):
    ports = (DARKNET,)

    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = [path]
        self.header = read_header(path)

    def adapted(self, cfg: Cfg, network: Network) -> Cfg | None:
        classes = fitting_classes(cfg, network, self.header)
        return with_classes(cfg, network, classes) if classes else None

    def read(self, cfg: Cfg, network: Network, options: ImportOptions) -> tuple[Weights, Recipe]:
        if self.header.fitted_to(network) is None:
            mismatch = describe_mismatch(self.path, self.header, network)
            cause = _likely_cause(cfg, network, self)
            raise WeightsError(f"{mismatch} {cause.problem}", cause.help)
        return read_weights(self.path, network), Recipe()


def _likely_cause(cfg: Cfg, network: Network, reader: DarknetWeights) -> Message:
    header = reader.header
    implicit = sum(layer.parameters for layer in network.layers if isinstance(layer, Implicit))
    if implicit and header.payload_bytes == 4 * (network.parameters - implicit):
        return Message(
            "It lacks just the values of the implicit layers, which YOLOR's own save_weights leaves out. The model "
            "is wrong without them.",
            "Save it again from the .pt, with each implicit layer's floats in its turn.",
        )
    if classes := fitting_classes(cfg, network, header):
        edited = try_parse(with_classes(cfg, network, classes), network.input_shape.size_wh)
        widths = dict.fromkeys(str(head.shape.channels) for head in edited.heads) if edited else {}
        how = f"classes={classes} in every head and filters={' or '.join(widths)} in the layer before each"
        return Message(
            f"These weights fit this cfg with classes={classes}.",
            "Use the cfg they were trained with, or set "
            f"{how if widths else f'{classes} outputs in the last layer with weights'}. {_PARTIAL}",
        )
    fits, _ = search_stock(reader)
    if fits:
        return Message(
            f"They fit {' or '.join(map(str, fits))}.",
            "Use the cfg they were trained with, or give the weights alone to use the bundled one.",
        )
    for channels in (1, 3, 4):
        other = try_parse(replace(cfg, net=cfg.net.with_value("channels", channels)), network.input_shape.size_wh)
        if other and header.fitted_to(other):
            return Message(f"These weights fit this cfg with channels={channels}.", "Set that in [net].")
    end = layer_at(network, header.payload_bytes)
    if end and end[1] and header.payload_bytes:
        return Message(
            "This is a backbone-only file, such as darknet53.conv.74: a starting point for training, which "
            "detects nothing.",
            "Use the weights that the training wrote to its backup folder. " + _PARTIAL,
        )
    if end:
        return Message(
            "The copy or download was cut off, or the weights were trained with another cfg.",
            "Check both. For a backbone, see --partial.",
        )
    return Message(
        "The weights were trained with another cfg, or this cfg has lost layers.",
        "Use the cfg of the training. For other classes, see --partial.",
    )


def fitting_classes(cfg: Cfg, network: Network, header: Header) -> int | None:
    """Each further class adds the same number of parameters, so one trial gives the slope."""
    larger = try_parse(with_classes(cfg, network, network.classes + 1), network.input_shape.size_wh)
    if larger is None or larger.parameters <= network.parameters:
        return None
    for prediction in header.predictions:
        more, rest = divmod(
            prediction.payload_bytes - 4 * network.parameters, 4 * (larger.parameters - network.parameters)
        )
        if rest == 0 and network.classes + more >= 1:
            return network.classes + more
    return None

"""Work out which network a weights file belongs to. Its byte count is the only evidence."""

from dataclasses import dataclass, replace
from pathlib import Path

from yoloconv.bundled import ARCHITECTURES, bundled_cfg
from yoloconv.darknet.layers import Implicit, Network
from yoloconv.darknet.parser import try_parse, with_classes
from yoloconv.darknet.sections import Cfg, read_cfg
from yoloconv.darknet.weights import Header, describe_mismatch, layer_at, read_header
from yoloconv.errors import WeightsError

_PARTIAL = "To start a training from them, add --partial to `convert`."


@dataclass(frozen=True)
class Fit:
    architecture: str
    classes: int
    cfg: Cfg  # already edited for `classes`

    def __str__(self) -> str:
        return f"{self.architecture} with classes={self.classes}"


def fitting_architectures(header: Header) -> list[Fit]:
    fits = []
    for name in ARCHITECTURES:
        cfg = read_cfg(bundled_cfg(name))
        network = try_parse(cfg)
        if network and (classes := fitting_classes(cfg, network, header)):
            fits.append(Fit(name, classes, with_classes(cfg, network, classes)))
    return fits


def check_pair(path: Path, cfg: Cfg, network: Network) -> None:
    """Raise, with the likely cause, unless the file has exactly the bytes that the network needs."""
    header = read_header(path)
    if header.fitted_to(network) is None:
        raise WeightsError(f"{describe_mismatch(path, header, network)}\n{_likely_cause(cfg, network, header)}")


def _likely_cause(cfg: Cfg, network: Network, header: Header) -> str:
    implicit = sum(layer.parameters for layer in network.layers if isinstance(layer, Implicit))
    if implicit and header.payload_bytes == 4 * (network.parameters - implicit):
        return (
            "It lacks just the values of the implicit layers, which YOLOR's own save_weights leaves out. The model "
            "is wrong without them. Save it again from the .pt, with each implicit layer's floats in its turn."
        )
    if classes := fitting_classes(cfg, network, header):
        edited = try_parse(with_classes(cfg, network, classes), _size_wh(network))
        widths = dict.fromkeys(str(head.shape.channels) for head in edited.heads) if edited else {}
        how = f"classes={classes} in every head and filters={' or '.join(widths)} in the layer before each"
        return (
            f"These weights fit this cfg with classes={classes}. Use the cfg they were trained with, or set "
            f"{how if widths else f'{classes} outputs in the last layer with weights'}. {_PARTIAL}"
        )
    if fits := fitting_architectures(header):
        return (
            f"They fit {' or '.join(map(str, fits))}. Use the cfg they were trained with, "
            "or give the weights alone to use the bundled one."
        )
    for channels in (1, 3, 4):
        other = try_parse(replace(cfg, net=cfg.net.with_value("channels", channels)), _size_wh(network))
        if other and header.fitted_to(other):
            return f"These weights fit this cfg with channels={channels} in [net]."
    end = layer_at(network, header.payload_bytes)
    if end and end[1] and header.payload_bytes:
        return (
            "This is a backbone-only file, such as darknet53.conv.74: a starting point for training, which "
            "detects nothing. Use the weights that the training wrote to its backup folder. " + _PARTIAL
        )
    if end:
        return (
            "The copy or download was cut off, or the weights were trained with another cfg. Check both. For a "
            "backbone, see --partial."
        )
    return (
        "The weights were trained with another cfg, or this cfg has lost layers. Use the cfg of the training. For "
        "other classes, see --partial."
    )


def _size_wh(network: Network) -> tuple[int, int]:
    return network.input_shape.width, network.input_shape.height


def fitting_classes(cfg: Cfg, network: Network, header: Header) -> int | None:
    """Each further class adds the same number of parameters, so one trial gives the slope."""
    larger = try_parse(with_classes(cfg, network, network.classes + 1), _size_wh(network))
    if larger is None or larger.parameters <= network.parameters:
        return None
    for reading in header.readings:
        more, rest = divmod(
            reading.payload_bytes - 4 * network.parameters, 4 * (larger.parameters - network.parameters)
        )
        if rest == 0 and network.classes + more >= 1:
            return network.classes + more
    return None

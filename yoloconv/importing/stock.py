"""The bundled architectures: find the one that weights belong to, and correct it for the official weights."""

from dataclasses import replace
from typing import NamedTuple

from yoloconv.bundled import ARCHITECTURES, bundled_cfg
from yoloconv.darknet.layers import INPUT, Activation, Head, Network, Route, Shortcut
from yoloconv.darknet.options import SectionOptions
from yoloconv.darknet.parser import parse_again, try_parse, with_classes
from yoloconv.darknet.sections import Cfg, Dialect, read_cfg
from yoloconv.errors import warn
from yoloconv.importing.readers.weights_reader import FoundCfg, WeightsReader
from yoloconv.importing.recipe.given_anchors import asks_to_measure
from yoloconv.options.values import SizeWH
from yoloconv.options.weights import ImportOptions

USUAL_SIDE = 416
# pjreddie trained it with the mask 1,2,3 in its second head, and later changed the cfg to 0,1,2.
_TINY = "yolov3-tiny"
_CFG_ANCHORS = ((10, 14), (23, 27), (37, 58))


class StockFit(NamedTuple):
    architecture: str
    cfg: Cfg  # already adapted to the file
    classes: int

    def __str__(self) -> str:
        return f"{self.architecture} with classes={self.classes}"


def search_stock(reader: WeightsReader) -> tuple[list[StockFit], str]:
    """The bundled architectures that fit the weights, and a sentence on the closest one that does not."""
    fits = []
    misfits = []
    for name in ARCHITECTURES:
        cfg = adapted(read_cfg(bundled_cfg(name)), reader)
        network = try_parse(cfg) if cfg else None
        if not (cfg and network):
            continue
        if misfit := reader.misfit(network):
            misfits.append((misfit.closeness, f" The closest is {name}, but {misfit.reason}."))
        else:
            fits.append(StockFit(name, cfg, network.classes))
    return fits, max(misfits)[1] if misfits else ""


def stock_like(derived: Cfg) -> FoundCfg | None:
    """The bundled cfg that has the layers of a derived one, with its classes and channels."""
    size = USUAL_SIDE, USUAL_SIDE
    network = try_parse(derived, size)
    if not (network and network.heads):
        return None
    for name in ARCHITECTURES:
        cfg = with_size(read_cfg(bundled_cfg(name)), size)
        cfg = with_ends(cfg, parse_again(cfg), network.input_shape.channels, network.heads[0].decoding.input_channels)
        stock = try_parse(cfg)
        if stock and _wiring(stock) == _wiring(network):
            return FoundCfg(cfg, "assumed", name)
    return None


def _wiring(network: Network) -> list[int]:
    """A hash of what each head computes, whatever the order of the sections and whether batch norms are folded."""
    elsewhere = ("origin", "input_layers", "batch_normalize", "stores_statistics", *vars(Dialect()))
    hashes = {INPUT: 0}
    for layer in network.layers:
        inputs = [hashes[index] for index in layer.input_layers]
        if isinstance(layer, Shortcut):
            inputs.sort()
        is_plain_route = isinstance(layer, Route) and len(inputs) == layer.groups == 1
        if is_plain_route or (isinstance(layer, Activation) and layer.activation == "linear"):
            hashes[layer.index] = inputs[0]
        elif isinstance(layer, Head):
            hashes[layer.index] = hash((layer.decoding.kind, layer.decoding.classes, *inputs))
        else:
            settings = [value for key, value in vars(layer).items() if key not in elsewhere]
            hashes[layer.index] = hash((type(layer), *settings, *inputs))
    return sorted(hashes[head.index] for head in network.heads)


def adapted(cfg: Cfg, reader: WeightsReader) -> Cfg | None:
    return reader.adapted(cfg, parse_again(cfg))


def with_ends(cfg: Cfg, network: Network, channels: int, head_filters: int) -> Cfg:
    """The cfg with that many input channels, and as many classes as those filters have room for."""
    head = network.heads[-1].decoding
    classes = max(head_filters // head.boxes_per_cell - 5, 1)
    cfg = with_classes(cfg, network, classes)
    return replace(cfg, net=cfg.net.with_value("channels", channels))


def size_in(cfg: Cfg) -> SizeWH:
    net = SectionOptions(cfg.path, cfg.net, None)
    return net.integer("width", 0), net.integer("height", 0)


def with_size(cfg: Cfg, size_wh: SizeWH) -> Cfg:
    return replace(cfg, net=cfg.net.with_value("height", size_wh[1]).with_value("width", size_wh[0]))


def as_trained(cfg: FoundCfg, network: Network, name: str | None, options: ImportOptions) -> FoundCfg:
    """The cfg with the mask that the official weights were trained with. `name` is theirs, or None."""
    if cfg.origin == "assumed" and name == cfg.stock:
        cfg = replace(cfg, origin="stored")
    if name != _TINY or not network.heads or network.heads[-1].decoding.anchors_wh != _CFG_ANCHORS:
        return cfg
    index = network.heads[-1].index
    if cfg.stock and not options.trained_with:
        layers = list(cfg.cfg.layers)
        layers[index] = layers[index].with_value("mask", "1,2,3")
        return replace(cfg, cfg=replace(cfg.cfg, layers=tuple(layers)), has_official_mask=True)
    if not asks_to_measure(options.anchors):
        place = SectionOptions(cfg.cfg.path, cfg.cfg.layers[index], index).place("mask")
        warn(
            f"{place} has another mask than the official yolov3-tiny was trained with, which scores 43.9 mAP50 with "
            "its own and 29.0 with yours.",
            "Change the line to mask=1,2,3.",
        )
    return cfg

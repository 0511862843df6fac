"""Find the bundled architecture that a file's weights belong to."""

from dataclasses import replace
from typing import NamedTuple

from yoloconv.bundled import ARCHITECTURES, bundled_cfg
from yoloconv.darknet.layers import Network
from yoloconv.darknet.options import SectionOptions
from yoloconv.darknet.parser import parse_again, try_parse, with_classes
from yoloconv.darknet.sections import Cfg, read_cfg
from yoloconv.importing.reader import WeightsReader
from yoloconv.options.values import SizeWH

USUAL_SIDE = 416


class StockFit(NamedTuple):
    architecture: str
    cfg: Cfg  # already adapted to the file
    classes: int

    def __str__(self) -> str:
        return f"{self.architecture} with classes={self.classes}"


def search_stock(reader: WeightsReader) -> tuple[list[StockFit], str]:
    """Those that fit, and else a sentence on the one that comes closest."""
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


def adapted(cfg: Cfg, reader: WeightsReader) -> Cfg | None:
    return reader.adapted(cfg, parse_again(cfg))


def with_ends(cfg: Cfg, network: Network, channels: int, head_filters: int) -> Cfg:
    """With that many input channels, and as many classes as those filters have room for."""
    head = network.heads[-1].decoding
    classes = max(head_filters // head.boxes_per_cell - 5, 1)
    cfg = with_classes(cfg, network, classes)
    return replace(cfg, net=cfg.net.with_value("channels", channels))


def size_in(cfg: Cfg) -> SizeWH:
    net = SectionOptions(cfg.path, cfg.net, None)
    return net.integer("width", 0), net.integer("height", 0)


def with_size(cfg: Cfg, size_wh: SizeWH) -> Cfg:
    return replace(cfg, net=cfg.net.with_value("height", size_wh[1]).with_value("width", size_wh[0]))

"""What is known of the official weights, by their checksum."""

from dataclasses import replace

from yoloconv.darknet.layers import Network
from yoloconv.darknet.options import SectionOptions
from yoloconv.errors import warn
from yoloconv.importing.anchors import asks_to_measure
from yoloconv.importing.reader import FoundCfg
from yoloconv.options.reading import ReadingOptions

# pjreddie trained it with the mask 1,2,3 in its second head, and later changed the cfg to 0,1,2.
_TINY = "yolov3-tiny"
_CFG_ANCHORS = ((10, 14), (23, 27), (37, 58))


def as_trained(cfg: FoundCfg, network: Network, name: str | None, options: ReadingOptions) -> FoundCfg:
    """`name` is that of the official weights, if these are such."""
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
            f"Change the line to mask=1,2,3 at {place}. The official yolov3-tiny was trained with that mask, and "
            "scores 43.9 mAP50 with it, against 29.0 with yours."
        )
    return cfg

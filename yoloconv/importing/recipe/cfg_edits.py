"""Write a recipe's facts into a cfg and its weights. Nothing else changes what they compute."""

from dataclasses import replace

from yoloconv.contract.recipe import Pairs, Recipe
from yoloconv.darknet.layers import INPUT, Convolutional, Head, Network
from yoloconv.darknet.sections import Cfg, Dialect, Section
from yoloconv.darknet.weights import Weights
from yoloconv.errors import UsageError
from yoloconv.importing.recipe.given_anchors import listed
from yoloconv.importing.recipe.ports import Port

_SURE_LOGIT = 30


def as_read_by(cfg: Cfg, port: Port | None) -> Cfg:
    """The cfg as this port interprets it, with the port's resize mode."""
    if port is None:
        return cfg
    net = cfg.net.with_value("letter_box", 1) if port.letterbox else cfg.net
    dialect = cfg.dialect if cfg.dialect != Dialect() else port.dialect  # a derived cfg has its own
    return replace(cfg, net=net, trained_with=port.name, dialect=dialect)


def with_recipe_applied(cfg: Cfg, network: Network, recipe: Recipe) -> Cfg:
    """The cfg, edited where the recipe differs from it. `network` is the cfg's own."""
    sections = list(cfg.layers)
    for number, head in enumerate(network.heads):
        section = sections[head.index]
        for key, value in _head_edits(head, number, network, recipe).items():
            section = section.with_value(key, value)
        if _needs_region(head, recipe):
            section = _as_region(section, head, recipe.head_anchors[number], network)
        sections[head.index] = section
    dialect = cfg.dialect
    if recipe.epsilon:
        dialect = replace(dialect, epsilon=recipe.epsilon.value)
    if recipe.upsampling:
        dialect = replace(dialect, bilinear=recipe.upsampling.value == "bilinear")
    if recipe.pool_border:
        dialect = replace(dialect, zero_border=recipe.pool_border.value == "zeros")
    if recipe.padding:
        dialect = replace(dialect, same_padding=True)
    return replace(cfg, layers=tuple(sections), dialect=dialect)


def _head_edits(head: Head, number: int, network: Network, recipe: Recipe) -> dict[str, object]:
    edits: dict[str, object] = {}
    if recipe.decoding and recipe.decoding.value[number].scale_x_y != head.decoding.scale_x_y:
        edits["scale_x_y"] = f"{recipe.decoding.value[number].scale_x_y:.9g}"
    if network.trained_with and head.nms_kind != "default":  # no port reads it
        edits["nms_kind"] = "default"
    in_cfg = tuple(each.decoding.anchors_wh for each in network.heads)
    if recipe.anchors and recipe.masks and recipe.head_anchors != in_cfg:
        if head.decoding.kind == "region":
            edits["anchors"] = listed(recipe.head_anchors[number])
        else:
            edits["anchors"] = listed(recipe.anchors.value)
            edits["num"] = len(recipe.anchors.value)
            edits["mask"] = ",".join(map(str, recipe.masks.value[number]))
    return edits


def _needs_region(head: Head, recipe: Recipe) -> bool:
    return head.decoding.kind == "yolo" and recipe.class_scores is not None and recipe.class_scores.value == "softmax"


def _as_region(section: Section, head: Head, anchors: Pairs, network: Network) -> Section:
    """[region] is Darknet's head with a softmax over the classes. It takes its anchors in grid cells."""
    rows, columns = head.decoding.grid_hw
    width, height = network.input_shape.size_wh
    in_cells = tuple((anchor_w * columns / width, anchor_h * rows / height) for anchor_w, anchor_h in anchors)
    region = Section("region", section.line, ())
    for key, value in {
        "classes": head.decoding.classes,
        "num": len(anchors),
        "anchors": listed(in_cells),
        "softmax": 1,
    }.items():
        region = region.with_value(key, value)
    return region


def with_certain_class(network: Network, weights: Weights) -> Weights:
    """Weights whose one class always scores 1, for a port that ignores that output and never trains it."""
    changed = list(weights)
    for head in network.heads:
        own = {name: block.copy() for name, block in weights[head.index - 1].items()}
        own["kernel"][5::6] = 0
        own["bias"][5::6] = _SURE_LOGIT
        if "gamma" in own:
            own["gamma"][5::6] = 0
        changed[head.index - 1] = own
    return tuple(changed)


def with_channels_reversed(network: Network, weights: Weights) -> Weights:
    """Weights that were trained on BGR, made to take RGB as every export does."""
    changed = list(weights)
    for layer in network.live_layers:
        if INPUT not in layer.input_layers:
            continue
        if not (isinstance(layer, Convolutional) and layer.groups == 1):
            raise UsageError(
                f"{network.place(layer)} reads the image and is no plain convolution, so its channels cannot be "
                "swapped.",
                "Give --source-order rgb, and feed the result BGR.",
            )
        changed[layer.index] = weights[layer.index] | {"kernel": weights[layer.index]["kernel"][:, ::-1].copy()}
    return tuple(changed)

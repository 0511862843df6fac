"""The questions to ask about a recipe. An assumed fact is asked, unless its alternatives give the same boxes."""

import numpy as np

from yoloconv.contract.recipe import Fact, Pairs, Recipe, value_text
from yoloconv.darknet.layers import Network
from yoloconv.darknet.parser import try_parse
from yoloconv.errors import Answer, Question, warn
from yoloconv.graph.free_size import rounded_up, size_step
from yoloconv.importing.imported_model import ImportedModel
from yoloconv.importing.readers.weights_reader import FoundCfg
from yoloconv.importing.recipe.ports import DARKNET, Port
from yoloconv.reference.forward import run
from yoloconv.reference.synthetic import builtin_image

# What `verify` allows a model that was rounded to fp16.
_SCORE_LIMIT = 5e-2
_SIZE_LIMIT = 1e-1
_TRIAL_SIDE = 224
_NUMERIC = {"epsilon", "upsampling", "pool_border"}

RANGE = Question(
    "range",
    "In which range does its program feed it? Neither the graph nor any images have settled that.",
    (
        Answer("--source-range", "1", "its program divides the pixels by 255, as most do"),
        Answer("--source-range", "255", "its program feeds the pixels as they are"),
        Answer("--source-range", "-1", "its program scales them to run from -1 to 1"),
        Answer("--source-range", "-128", "its program computes (pixel - 128) / 255"),
        Answer("--source-range", "imagenet", "its program normalizes with ImageNet's mean and deviation"),
    ),
)


ORDER = Question(
    "order",
    "In which order did its training have the channels? Neither its files nor any images have settled that.",
    (
        Answer("--source-order", "rgb", "as Darknet, Pillow and TensorFlow read images, and most ports have them"),
        Answer("--source-order", "bgr", "as cv2.imread gives them, if the training did not swap them"),
    ),
)

DECODING = Question(
    "trainer",
    "How are its heads decoded? Its graph does not show that, and it is not built quite as YOLOv3 is.",
    (
        Answer("--cfg", "FILE", "the cfg of the training", is_example=True),
        Answer("--trained-with", "darknet", "as YOLOv3's: a size is its anchor times exp(t)"),
        Answer("--trained-with", "pytorch-yolov4", "as YOLOv5's and YOLOv7's: its anchor times (2 sigmoid(t))^2"),
    ),
)

CLASSES = Question(
    "classes",
    "How many classes has it? The channels of its heads can be shared out among anchors and classes in several ways.",
    (
        Answer(
            "--names", "FILE", "their names, one on each line; a list of its anchors settles it too", is_example=True
        ),
    ),
)


def on_the_cfg(cfg: FoundCfg, network: Network) -> Question:
    return Question(
        "cfg",
        f"Which cfg was it trained with? There is none beside it. It fits {cfg.stock} with classes={network.classes}, "
        "but so do models with other activations, anchors or kinds of head.",
        (
            Answer("--cfg", "FILE", "the cfg of the training", is_example=True),
            Answer("--cfg", cfg.stock, f"the training changed only the classes and the size of {cfg.stock}.cfg"),
        ),
    )


def on_the_anchors(anchors: Fact[Pairs] | None) -> Question:
    answers = [
        Answer("--anchors", "LIST|FILE", "those of the training", is_example=True),
        Answer("--anchors", "measure", "measure them on images, which convert and verify take as --images"),
    ]
    if anchors and anchors.ground:
        answers.append(Answer("--anchors", "default", f"{anchors.ground}: {value_text('anchors', anchors.value)}"))
    return Question("anchors", "Which anchors was it trained with? It does not hold them.", tuple(answers))


def on_the_trainer(imported: ImportedModel, recipes_by_port: dict[Port, Recipe], has_signs: bool) -> Question | None:
    """`recipes_by_port` has each port that may have trained the model, the likeliest first."""
    own = imported.recipe
    differing = {name for recipe in recipes_by_port.values() for name in _differences(own, recipe)}
    if differing <= _NUMERIC and not has_signs:
        others = [recipe for recipe in recipes_by_port.values() if _differences(own, recipe)]
        if all(_come_to_the_same(imported, other) for other in others):
            return None
    words = " and ".join(name.replace("_", " ") for name in own.facts if name in differing)
    reason = f"These read it with other {words}." if differing else ""
    if has_signs:
        reason = "Its cfg has silu or scale_x_y=1.05 as PyTorch_YOLOv4's have, and Darknet reads those otherwise."
    answers = []
    for port, recipe in recipes_by_port.items():
        when = port.repository + (f", {port.when}" if port.when else "")
        if port is DARKNET:
            when = "Darknet, or a fork that reads the cfg as Darknet does"
        values = [f"{name} {value_text(name, recipe.facts[name].value)}" for name in own.facts if name in differing]
        answers.append(Answer("--trained-with", port.name, f"{when} ({'; '.join(values)})" if values else when))
    return Question("trainer", f"Which code trained it? {reason}", tuple(answers))


def _differences(one: Recipe, other: Recipe) -> set[str]:
    """The names of the facts that differ. Default anchors are left out, as a question of their own."""
    names = {name for name, fact in one.facts.items() if other.facts.get(name, fact).value != fact.value}
    if one.anchors and one.anchors.origin == "assumed":
        names.discard("anchors")
    return names - {"trainer"}


def _come_to_the_same(imported: ImportedModel, other: Recipe) -> bool:
    size = imported.network.input_shape.size_wh
    smaller = rounded_up((min(size[0], _TRIAL_SIDE), min(size[1], _TRIAL_SIDE)), size_step(imported.network))
    network = try_parse(imported.cfg, smaller)
    if network and network.parameters == imported.network.parameters:
        imported = imported.at_size(smaller)
    image = builtin_image(imported.network.input_shape)
    ours = run(imported.network, imported.weights, image)
    theirs = run(imported.with_recipe(other).network, imported.weights, image)
    if ours.ndim == 1:
        return bool(np.abs(theirs - ours).max() <= _SCORE_LIMIT)
    with np.errstate(all="ignore"):
        box_errors = np.abs(theirs[:, :4] - ours[:, :4]) / (1 + np.tile(np.abs(ours[:, 2:4]), 2))
        return bool(np.abs(theirs - ours)[:, 4:].max() <= _SCORE_LIMIT and box_errors.max() <= _SIZE_LIMIT)


def warn_of_overruled(label: object, recipe: Recipe, stated: Recipe) -> None:
    """Warn where the user's anchors or decoding replace those that the file stores."""
    if stated.anchors and recipe.anchors and stated.head_anchors != recipe.head_anchors:
        warn(
            f"{label} holds the anchors {value_text('anchors', stated.anchors.value)}, but those of "
            f"{recipe.anchors.ground} are used, since you gave them.",
            "Check your anchors.",
        )
    if stated.decoding and recipe.decoding and stated.decoding.value != recipe.decoding.value:
        warn(
            f"{label} decodes as {value_text('decoding', stated.decoding.value)}, but the decoding of "
            f"{recipe.decoding.ground} is used, since you gave it.",
            "Check your cfg.",
        )

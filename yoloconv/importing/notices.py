"""Tell the user what a recipe only assumes, and where the files disagree."""

from collections.abc import Collection, Iterator, Sequence

from yoloconv.contract.recipe import Recipe, value_text
from yoloconv.darknet.layers import Network
from yoloconv.errors import warn
from yoloconv.importing.darknet_weights import DarknetWeights
from yoloconv.importing.ports import Port
from yoloconv.importing.reader import FoundCfg, WeightsReader
from yoloconv.importing.stock import USUAL_SIDE


def say_what_is_open(
    reader: WeightsReader,
    cfg: FoundCfg,
    network: Network,
    ports: Sequence[Port],
    recipe: Recipe,
    stated: Recipe,
    has_size: bool,
) -> None:
    assumed = {name for name, fact in recipe.facts.items() if fact.origin == "assumed"} - stated.facts.keys()
    sentences = []
    if isinstance(reader, DarknetWeights) and cfg.origin == "assumed":
        if "architecture" in assumed:
            sentences.append(
                f"It has no cfg beside it. By its size it is {cfg.stock} with classes={network.classes}, so the "
                "bundled cfg is used. The anchors, masks, input size and kind of head are assumed: a Gaussian_yolo or "
                "new_coords model can have the same size. If the training used others, the boxes will be wrong, so "
                "give its cfg."
            )
    else:
        if "architecture" in assumed:
            sentences.append(
                f"By its layers it is {cfg.stock} with {network.classes} classes. Give a cfg if its activations or "
                "routes were changed."
            )
        if cfg.origin == "assumed" and not has_size:
            sentences.append(f"The size of the training is not stored, and {USUAL_SIDE} is used: --size gives another.")
        if "anchors" in assumed:
            sentences.append(
                "The default anchors are assumed. If the training had others, the boxes are wrong: give --anchors. "
                "`--anchors default` confirms them."
            )
        sentences += _on_the_port(ports, assumed, cfg, recipe)
    if recipe.source_range and recipe.source_range.origin == "assumed" and not reader.recorded:
        sentences.append(
            f"Its input is assumed to run from 0 to {recipe.source_range.value}: --source-range says which."
        )
    sentences += _disagreements(recipe, stated)
    if sentences:
        warn(f"{reader.path}: {' '.join(sentences)}")


def _on_the_port(ports: Sequence[Port], assumed: Collection[str], cfg: FoundCfg, recipe: Recipe) -> Iterator[str]:
    open_facts = [
        name.replace("_", " ")
        for name in recipe.facts
        if name in assumed and name not in ("trainer", "architecture", "anchors")
    ]
    others = [port for port in ports[1:] if port.name != "pytorch-yolov4"]  # the parser has pointed to that one
    if others and open_facts:
        choices = " or ".join(
            f"--trained-with {port.name}" + (f" ({port.when})" if port.when else "") for port in others
        )
        yield f"It is read as {ports[0].name}, so its {' and '.join(open_facts)} are assumed. It may need {choices}."
    for name in ("masks", "decoding"):
        fact = recipe.facts.get(name)
        if (
            fact
            and name in assumed
            and not cfg.stock
            and ports
            and fact.ground == ports[0].repository
            and fact.ground != "Darknet"
        ):
            yield (
                f"The cfg's {name} is replaced by that of {fact.ground} ({value_text(name, fact.value)}). Add "
                f"--trained-with darknet to keep it, or --trained-with {ports[0].name} to confirm this."
            )


def _disagreements(recipe: Recipe, stated: Recipe) -> Iterator[str]:
    if stated.anchors and recipe.anchors and stated.head_anchors != recipe.head_anchors:
        yield (
            f"It holds the anchors {value_text('anchors', stated.anchors.value)}, but those of {recipe.anchors.ground} "
            "are used, since you gave them."
        )
    if stated.decoding and recipe.decoding and stated.decoding.value != recipe.decoding.value:
        yield (
            f"It decodes as {value_text('decoding', stated.decoding.value)}, but that of {recipe.decoding.ground} is "
            "used, since you gave it."
        )

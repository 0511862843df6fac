"""The `inspect` job."""

from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from yoloconv.commands.inspect.cfg import summarize_cfg
from yoloconv.commands.inspect.options import InspectOptions
from yoloconv.commands.inspect.weights import summarize_weights
from yoloconv.commands.optimize.job import foldable_batch_norms
from yoloconv.errors import ModelError, UsageError, as_damage
from yoloconv.formats.format import ModelFormat
from yoloconv.formats.summary import Summary
from yoloconv.importing.identify import identify
from yoloconv.importing.recipe.given_anchors import asks_to_measure
from yoloconv.options.declarations import NOT_FOR_OUR_EXPORTS, Scope, refuse_options
from yoloconv.options.keywords import takes


@takes(InspectOptions)
def inspect(options: InspectOptions) -> Summary:
    """What is in a model file from any tool, recognised by its content.

    `nodes` also lists the nodes, tensors or layers whose name or op contains it ("" for all; * and ?
    are wildcards). `size` applies to a cfg, and the options on reading to a cfg or weights.
    `to_dict()` on the result gives the JSON of the command.
    """
    found = identify(options.file).known()
    if found.kind != "cfg":
        refuse_options(options, found.path, Scope.CFG)
    if found.kind == "weights":
        refuse_options(options, found.path, Scope.NODES)
    if found.kind == "cfg":
        refuse_options(options, found.path, Scope.PYTORCH)
    refuse_options(options, found.path, Scope.GRAPH_WEIGHTS)  # inspect recovers none
    if asks_to_measure(options.anchors):
        raise UsageError("inspect takes no images.", "Give --anchors measure to convert, detect or eval.")
    if found.format:
        refuse_options(options, found.path, *NOT_FOR_OUR_EXPORTS)
        with as_damage(found.path, found.title, ModelError):
            summary = found.format.summarize(found.path, options.nodes is not None)
            summary = _completed(summary, found.path, found.format)
    elif found.kind == "cfg":
        summary = summarize_cfg(options)
    else:
        summary = summarize_weights(found, options)
    if options.nodes:
        summary = _filtered(summary, options.nodes)
    return replace(summary, title=found.title)


def _completed(summary: Summary, path: Path, format: ModelFormat) -> Summary:
    """With what all the formats of exported models have in common."""
    description = format.read_description(path)
    details = summary.details.copy()
    if "batch_norms" in details:
        can_fold = details["batch_norms"] and details["frozen"]
        details["foldable_batch_norms"] = foldable_batch_norms(path, format) if can_fold else 0
    details["bytes"] = sum(file.stat().st_size for file in (format.main_file(path), *_others(path, format)))
    details.setdefault("peak_ram_bytes", None)
    details["description"] = description.to_dict() if description else None
    details["python"] = format.python(path, replace(summary, description=description))
    if description and (text := format.instructions(path, description)):
        details["instructions"] = text
    meanings = description.meanings if description else {}
    inputs, outputs = (
        tuple(replace(tensor, meaning=meanings.get(tensor.name, "")) for tensor in side)
        for side in (summary.inputs, summary.outputs)
    )
    return replace(
        summary,
        inputs=inputs,
        outputs=outputs,
        details=details,
        description=description,
        recipe=description.recipe if description else None,
    )


def _others(path: Path, format: ModelFormat) -> list[Path]:
    with suppress(ModelError):  # a graph can be looked at without its weights
        return format.other_files(path)
    return []


def _filtered(summary: Summary, pattern: str) -> Summary:
    def matches(*texts: str) -> bool:
        return any(fnmatchcase(text.lower(), f"*{pattern.lower()}*") for text in texts)

    details = summary.details.copy()
    if "nodes" in details:
        details["nodes"] = [node for node in details["nodes"] if matches(node["name"], node["op"])]
    if "tensors" in details:
        details["tensors"] = [tensor for tensor in details["tensors"] if matches(tensor["name"])]
        details["operators"] = [operator for operator in details["operators"] if matches(operator["op"])]
    if "layers" in details:
        details["layers"] = [layer for layer in details["layers"] if matches(layer["type"])]
    return replace(summary, details=details)

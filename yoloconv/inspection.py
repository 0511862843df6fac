"""The `inspect` job."""

from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from yoloconv.bundled import ARCHITECTURES, bundled_cfg
from yoloconv.choices import Trainer
from yoloconv.darknet.layers import Size, size_wh
from yoloconv.errors import UsageError
from yoloconv.files import StrPath
from yoloconv.formats.darknet.format import CFG
from yoloconv.formats.darknet.summary import summarize_cfg
from yoloconv.formats.format import ModelFormat
from yoloconv.formats.summary import Summary
from yoloconv.formats.table import recognise
from yoloconv.optimization.job import foldable_batch_norms


def inspect(
    file: StrPath, *, nodes: str | None = None, size: Size | None = None, trained_with: Trainer | None = None
) -> Summary:
    """What is in a model file from any tool, recognised by its content.

    `nodes` also lists the nodes, tensors or layers whose name or op contains it ("" for all; * and ?
    are wildcards). `size` and `trained_with` apply to a cfg.
    `to_dict()` on the result gives the JSON of the command.
    """
    path = bundled_cfg(str(file)) if str(file) in ARCHITECTURES and not Path(file).exists() else Path(file)
    format = recognise(path)
    if (size is not None or trained_with) and format is not CFG:
        option = "--trained-with" if trained_with else "--size"
        raise UsageError(f"{path}: is a {format.name} file, and {option} applies only to a cfg. Drop it.")
    summary = (
        summarize_cfg(path, size_wh(size), trained_with) if format is CFG else format.summarize(path, nodes is not None)
    )
    if isinstance(format, ModelFormat):
        summary = _completed(summary, path, format)
    return replace(_filtered(summary, nodes) if nodes else summary, title=format.title)


def _completed(summary: Summary, path: Path, format: ModelFormat) -> Summary:
    """With what all the formats of exported models have in common."""
    description, details = format.read_description(path), summary.details.copy()
    if "batch_norms" in details:
        can_fold = details["batch_norms"] and details["frozen"]
        details["foldable_batch_norms"] = foldable_batch_norms(path, format) if can_fold else 0
    details["description"] = description.to_dict() if description else None
    details["python"] = format.python(path, replace(summary, description=description))
    if description and (text := format.instructions(path, description)):
        details["instructions"] = text
    meanings = description.meanings if description else {}
    inputs, outputs = (
        tuple(replace(tensor, meaning=meanings.get(tensor.name, "")) for tensor in side)
        for side in (summary.inputs, summary.outputs)
    )
    return replace(summary, inputs=inputs, outputs=outputs, details=details, description=description)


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

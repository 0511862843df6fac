"""The `inspect` job."""

from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from yoloconv.darknet.bundled import ARCHITECTURES, bundled_cfg
from yoloconv.darknet.layers import Size, size_wh
from yoloconv.errors import UsageError
from yoloconv.files import StrPath
from yoloconv.formats.kinds import kind_of
from yoloconv.formats.summary import Summary
from yoloconv.snippets import python_lines


def inspect(file: StrPath, *, nodes: str | None = None, size: Size | None = None) -> Summary:
    """What is in a model file from any tool, recognised by its content.

    `nodes` also lists the nodes, tensors or layers whose name or op contains it ("" for all; * and ?
    are wildcards). `size` applies to a cfg. `to_dict()` on the result gives the JSON of the command.
    """
    path = bundled_cfg(str(file)) if str(file) in ARCHITECTURES and not Path(file).exists() else Path(file)
    kind, list_nodes = kind_of(path), nodes is not None
    if size is not None and kind != "cfg":
        raise UsageError(f"{path}: is a {kind} file, and --size applies only to a cfg. Drop it.")
    if kind in ("cfg", "weights"):
        from yoloconv.formats.darknet_summary import summarize_cfg, summarize_weights

        summary = summarize_cfg(path, size_wh(size)) if kind == "cfg" else summarize_weights(path)
    else:
        summary = _summarize_model(path, kind, list_nodes)
        signature, variables = (
            summary.details.get("signature", "serving_default"),
            bool(summary.details.get("variables")),
        )
        lines = python_lines(path, kind, summary.inputs, summary.outputs, signature=signature, variables=variables)
        summary = replace(summary, details=summary.details | {"python": lines})
    return _filtered(summary, nodes) if nodes else summary


def _summarize_model(path: Path, kind: str, list_nodes: bool) -> Summary:
    if kind == "tflite":
        from yoloconv.formats.tflite import summary as tflite

        return tflite.summarize(path, list_nodes)
    if kind == "onnx":
        from yoloconv.formats.onnx import summary as onnx

        return onnx.summarize(path, list_nodes)
    from yoloconv.formats.tensorflow import summary as tensorflow

    return tensorflow.summarize(path, kind, list_nodes)


def _filtered(summary: Summary, pattern: str) -> Summary:
    wanted, details = f"*{pattern.lower()}*", dict(summary.details)
    for key in {"nodes", "tensors", "operators", "layers"}.intersection(details):
        details[key] = [
            entry
            for entry in details[key]
            if any(fnmatchcase(entry.get(field, "").lower(), wanted) for field in ("name", "op", "type"))
        ]
    return replace(summary, details=details)

"""`yoloconv inspect`."""

import argparse
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import yoloconv
from yoloconv.cli import options
from yoloconv.cli.meanings import meaning
from yoloconv.cli.terminal import one_line, say, say_json, say_table, shape_text

Report = dict[str, Any]

_TITLES = {
    "pb": "TensorFlow graph",
    "pbtxt": "TensorFlow graph, as text",
    "savedmodel": "TensorFlow SavedModel",
    "tflite": "TFLite model",
    "onnx": "ONNX model",
    "cfg": "Darknet cfg",
    "weights": "Darknet weights",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a .pb, .pbtxt, SavedModel, .tflite, .onnx, .cfg or .weights, or a bundled name"
    )
    parser.add_argument(
        "--nodes",
        nargs="?",
        const="",
        metavar="PATTERN",
        help="list the nodes, or those whose name or op contains PATTERN (* and ? are wildcards)",
    )
    options.add_size(parser, "for a cfg: the input size (default: its own)")
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    report = yoloconv.inspect(arguments.file, nodes=arguments.nodes, size=arguments.size).to_dict()
    if arguments.json:
        say_json(report)
        return 0
    say(one_line(f"{arguments.file}: {_TITLES[report['format']]}, {report['parameters']:,} parameters"))
    {"cfg": _say_cfg, "weights": _say_weights}.get(report["format"], _say_model)(report)
    return 0


def _field(label: str, text: object) -> None:
    say(
        textwrap.fill(
            one_line(text), 110, initial_indent=f"{label + ':':<13}", subsequent_indent=" " * 13, break_on_hyphens=False
        )
    )


def _some(items: Sequence[object], most: int = 8) -> str:
    return ", ".join(map(str, items[:most])) + (f", ... ({len(items)} in all)" if len(items) > most else "")


def _say_weights(report: Report) -> None:
    _field("Version", report["version"])
    _field("Images seen", f"{report['images_seen']:,}")
    _field("Size", f"{report['bytes']:,} bytes")
    fits = [f"{fit['architecture']} with classes={fit['classes']}" for fit in report["fits"]]
    _field("Fits", _some(fits) or "no bundled architecture")


def _say_cfg(report: Report) -> None:
    def dims(shape_hwc: list[int]) -> str:
        return f"{shape_hwc[1]}x{shape_hwc[0]}x{shape_hwc[2]}"

    rows = [
        (
            e["index"],
            e["line"],
            e["type"],
            e["settings"],
            dims(e["input_shape"]),
            dims(e["shape"]),
            f"{e['parameters']:,}",
            f"{e['bflops']:.3f}",
        )
        for e in report["layers"]
    ]
    say()
    say_table(
        [("layer", "line", "type", "settings", "input", "output", "parameters", "BFLOPs"), *rows],
        right=(0, 1, 4, 5, 6, 7),
    )
    say()
    for head in report["heads"]:
        _field(f"Layer {head['layer']}", _head_text(head))
    boxes = f", {report['boxes']} boxes" if report["boxes"] else ""
    _field(
        "Total",
        f"{sum(report['ops'].values())} layers, {report['bflops']:.1f} BFLOPs, {report['classes']} classes{boxes}",
    )
    _field("Weights", f"{report['weights_bytes']:,} bytes (4 fewer with the old header)")


def _head_text(head: Report) -> str:
    anchors = " ".join(f"{width:g}x{height:g}" for width, height in head["anchors_wh"])
    return f"{head['kind']} head, {head['grid_hw'][1]}x{head['grid_hw'][0]} grid" + (
        f", anchors {anchors}" if anchors else ""
    )


def _say_model(report: Report) -> None:
    for side in ("inputs", "outputs"):
        say(f"\n{side.title()}:" + ("" if report[side] else " none found"))
        say_table(
            (t["name"], t["dtype"], shape_text(t["shape"]), _remarks(t, report["description"])) for t in report[side]
        )
    say()
    marks = {op: f" ({kind})" for kind in ("custom", "flex", "unknown") for op in report.get(f"{kind}_ops", ())}
    _field(
        f"{sum(report['ops'].values())} ops",
        ", ".join(f"{count} {op}{marks.get(op, '')}" for op, count in report["ops"].items()),
    )
    for label, text in _facts(report):
        _field(label, text)
    say("\nTo run it in Python:\n\n" + textwrap.indent(report["python"], "    "))
    _say_listings(report)


def _remarks(tensor: Report, description: Report | None) -> str:
    remarks = [f"index {tensor['index']}"] if "index" in tensor else []
    remarks += [
        _quantization_text(tensor),
        f"default {tensor.get('default', 'given')}" if tensor.get("optional") else "",
    ]
    remarks.append(meaning(tensor["name"], description) if description else tensor.get("op", ""))
    return "; ".join(filter(None, remarks))


def _quantization_text(tensor: Report) -> str:
    if not (found := tensor.get("quantization")):
        return ""
    return (
        f"scale {found['scale']:g}, zero point {found['zero_point']}"
        if "scale" in found
        else f"{found['channels']} scales"
    )


def _facts(report: Report) -> Iterable[tuple[str, object]]:
    if "frozen" in report:
        yield "Frozen", "yes" if report["frozen"] else f"no: {report['variables']} variables"
    if report.get("batch_norms"):
        yield (
            "Batch norms",
            f"{report['batch_norms']}, of which `yoloconv optimize` can fold {report['foldable_batch_norms']}",
        )
    if "tensor_count" in report:
        yield "Tensors", report["tensor_count"]
    if "opsets" in report:
        yield "Opsets", _some([f"{domain} {version}" for domain, version in report["opsets"].items()])
    for key, signature in report.get("signatures", {}).items():
        yield "Signature", f"{key}: {_some(signature['inputs'])} -> {_some(signature['outputs'])}"
    if metadata := report.get("metadata"):
        yield (
            "Metadata",
            "; ".join(
                f"{key}: {_some(value) if isinstance(value, list) else value[:160]}" for key, value in metadata.items()
            ),
        )
    for name, lines in report.get("packed_files", {}).items():
        yield "Packed file", f"{name}: {_some(lines)}" if lines else name
    if description := report["description"]:
        yield (
            "Made by",
            "{producer}: {precision}, outputs {outputs}, NMS {nms_kind}".format_map(description),
        )
        yield "Classes", _some(description["names"])
        for number, head in enumerate(description["heads"]):
            yield f"Head {number}", _head_text(head)
        for key, value in description["sources"].items():
            yield "Source", f"{key} {value}"


def _say_listings(report: Report) -> None:
    def place(entry: Report) -> str:
        return f"{entry['subgraph']}/{entry['index']}" if report["subgraphs"] > 1 else str(entry["index"])

    if "nodes" in report:
        say(f"\nNodes ({len(report['nodes'])}):")
        say_table(
            (
                n["name"],
                n["op"],
                f"{n['dtype']} {shape_text(n['shape'])}" if n.get("dtype") else "",
                ", ".join(n["inputs"]),
            )
            for n in report["nodes"]
        )
    if "tensors" in report:
        say(f"\nTensors ({len(report['tensors'])}):")
        rows = [
            (
                place(t),
                t["name"],
                t["dtype"],
                "constant" if t["constant"] else "",
                f"{t['bytes']:,}",
                shape_text(t["shape"]),
                _quantization_text(t),
            )
            for t in report["tensors"]
        ]
        say_table([("index", "name", "type", "", "bytes", "shape", ""), *rows], right=(0, 4))
        say(f"\nOps ({len(report['operators'])}):")
        say_table(
            [
                ("index", "op", "inputs", "outputs"),
                *((place(o), o["op"], o["inputs"], o["outputs"]) for o in report["operators"]),
            ],
            right=[0],
        )

"""`yoloconv inspect`, which prints each part that a `Summary` has, whatever the file's format."""

import argparse
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import yoloconv
from yoloconv.commands.inspect.options import InspectOptions
from yoloconv.options.declarations import parsed_keywords
from yoloconv.terminal import one_line, say, say_json, say_recipe, say_table, shape_text
from yoloconv.words import plural

OPTIONS = (InspectOptions,)
if TYPE_CHECKING:
    from yoloconv import Summary


def run(arguments: argparse.Namespace) -> int:
    summary = yoloconv.inspect(**parsed_keywords(arguments, InspectOptions))
    if arguments.json:
        say_json(summary.to_dict())
    else:
        say_summary(arguments.file, summary)
    return 0


def say_summary(file: str, summary: "Summary") -> None:
    say(one_line(f"{file}: {summary.title}, {summary.parameters:,} parameters"))
    if "layers" in summary.details:
        _say_layers(summary)
    elif "fits" in summary.details:
        _say_header(summary)
    else:
        _say_model(summary)


def _field(label: str, text: object) -> None:
    say(
        textwrap.fill(
            one_line(text), 110, initial_indent=f"{label + ':':<13}", subsequent_indent=" " * 13, break_on_hyphens=False
        )
    )


def _some(items: Sequence[object], most: int = 8) -> str:
    return ", ".join(map(str, items[:most])) + (f", ... ({len(items)} in all)" if len(items) > most else "")


def _say_header(summary: "Summary") -> None:
    details = summary.details
    if "trained_with" in details:
        _field("Trainer", details["trained_with"] or "no known port")
    else:
        _field("Version", details["version"])
        _field("Images seen", f"{details['images_seen']:,}")
    _field("Size", f"{details['bytes']:,} bytes")
    fits = [f"{fit['architecture']} with classes={fit['classes']}" for fit in details["fits"]]
    _field("Fits", _some(fits) or "no bundled architecture")
    say_recipe(summary.recipe)
    _say_listings(summary)


def _say_layers(summary: "Summary") -> None:
    def dims(shape_hwc: list[int]) -> str:
        return f"{shape_hwc[1]}x{shape_hwc[0]}x{shape_hwc[2]}"

    details = summary.details
    rows = [
        (
            layer["index"],
            layer["line"],
            layer["type"],
            layer["settings"],
            dims(layer["input_shape"]),
            dims(layer["shape"]),
            f"{layer['parameters']:,}",
            f"{layer['bflops']:.3f}",
        )
        for layer in details["layers"]
    ]
    say()
    say_table(
        [("layer", "line", "type", "settings", "input", "output", "parameters", "BFLOPs"), *rows],
        right=(0, 1, 4, 5, 6, 7),
    )
    say()
    for head in details["heads"]:
        _field(f"Layer {head['layer']}", _head_text(head))
    totals = f"{plural(sum(summary.ops.values()), 'layer')}, {details['bflops']:.1f} BFLOPs"
    totals += f", {plural(details['classes'], 'class')}"
    _field("Total", totals + (f", {details['boxes']} boxes" if details["boxes"] else ""))
    _field("Weights", f"{details['weights_bytes']:,} bytes (4 fewer with the old header)")
    for precision, key in (("float32", "peak_ram"), ("int8", "int8_peak_ram")):
        if text := _ram_text(details, key):
            _field("RAM", f"{text}, in {precision} with --outputs raw")
    say_recipe(summary.recipe)


def _ram_text(details: Mapping[str, Any], key: str) -> str:
    if not details.get(f"{key}_bytes"):
        return ""
    return f"{details[f'{key}_bytes']:,} bytes in TFLite Micro, with the peak at {details[f'{key}_at']}"


def _head_text(head: Mapping[str, Any]) -> str:
    """All that a decoder needs."""
    words = ["{} head, {}x{} grid".format(head["kind"], *head["grid_hw"][::-1])]
    if anchors := " ".join(f"{width:g}x{height:g}" for width, height in head["anchors_wh"]):
        unit = " in cells" if head["kind"] == "region" else ""
        words.append(f"anchors {anchors}{unit}")
    words.append(f"scale_x_y {head['scale_x_y']:g}" if anchors else f"{head['boxes_per_cell']} boxes a cell")
    words += [key for key in ("new_coords", "softmax", "sqrt", "zero_weak_objectness") if head[key]]
    if head["yolo_point"] != "center":
        words.append(f"yolo_point {head['yolo_point']}")
    return ", ".join(words)


def _say_model(summary: "Summary") -> None:
    details = summary.details
    for title, tensors in (("Inputs", summary.inputs), ("Outputs", summary.outputs)):
        say(f"\n{title}:" + ("" if tensors else " none found"))
        rows = []
        for tensor in tensors:
            remarks = (
                f"index {tensor.details['index']}" if "index" in tensor.details else "",
                _quantization_text(tensor.details.get("quantization")),
                f"default {tensor.details.get('default', 'given')}" if tensor.details.get("optional") else "",
                tensor.meaning or tensor.details.get("op", ""),
            )
            rows.append((tensor.name, tensor.dtype, shape_text(tensor.shape), "; ".join(filter(None, remarks))))
        say_table(rows)
    say()
    marks = dict.fromkeys(details.get("custom_ops", ()), " (custom)")
    marks |= dict.fromkeys(details.get("flex_ops", ()), " (flex)")
    marks |= dict.fromkeys(details.get("unknown_ops", ()), " (unknown)")
    counts = ", ".join(f"{count} {op}{marks.get(op, '')}" for op, count in summary.ops.items())
    _field(plural(sum(summary.ops.values()), "op"), counts)
    for label, text in _facts(summary):
        _field(label, text)
    say_recipe(summary.recipe)
    say("\nTo run it in Python:\n\n" + textwrap.indent(details["python"], "    "))
    if "instructions" in details:
        say("\n" + details["instructions"])
    _say_listings(summary)


def _quantization_text(found: Mapping[str, Any] | None) -> str:
    if not found:
        return ""
    if "scale" in found:
        return f"scale {found['scale']:g}, zero point {found['zero_point']}"
    return f"{found['channels']} scales"


def _facts(summary: "Summary") -> Iterable[tuple[str, object]]:
    details = summary.details
    yield "Size", f"{details['bytes']:,} bytes"
    if text := _ram_text(details, "peak_ram"):
        yield "RAM", text
    if "frozen" in details:
        yield "Frozen", "yes" if details["frozen"] else f"no: {details['variables']} variables"
    if count := details.get("stale_updates"):
        yield "Cannot load", f"{count} nodes still update variables that were frozen. `yoloconv optimize` repairs them."
    if count := details.get("batch_norms"):
        yield "Batch norms", f"{count}, of which `yoloconv optimize` can fold {details['foldable_batch_norms']}"
    if "tensor_count" in details:
        yield "Tensors", details["tensor_count"]
    if version := details.get("min_runtime_version"):
        yield "Needs", f"TFLite {version} or later"
    if "opsets" in details:
        yield "Opsets", _some([f"{domain} {version}" for domain, version in details["opsets"].items()])
    for key, signature in details.get("signatures", {}).items():
        yield "Signature", f"{key}: {_some(signature['inputs'])} -> {_some(signature['outputs'])}"
    if metadata := details.get("metadata"):
        texts = (
            f"{key}: {_some(value) if isinstance(value, list) else value[:160]}" for key, value in metadata.items()
        )
        yield "Metadata", "; ".join(texts)
    for name, lines in details.get("packed_files", {}).items():
        yield "Packed file", f"{name}: {_some(lines)}" if lines else name
    if made := summary.description:
        yield "Made by", f"{made.producer}: {made.precision}, outputs {made.outputs}, NMS {made.nms_kind}"
        yield "Classes", _some(made.names)
        if made.verified is not None:
            yield "Verified", "yes, when it was written" if made.verified else "no: it was written with --no-verify"
        if made.calibration:
            yield "Calibration", f"{plural(made.calibration.pictures, 'image')}, sha256 {made.calibration.sha256}"
        if made.thresholds:
            yield "Threshold", made.thresholds.in_words(made.names)
        for number, head in enumerate(made.heads):
            yield f"Head {number}", _head_text(vars(head))
        for key, value in made.sources.items():
            yield "Source", f"{key} {value}"


def _say_listings(summary: "Summary") -> None:
    def place(subgraph: int, index: int) -> str:
        return f"{subgraph}/{index}" if details["subgraphs"] > 1 else str(index)

    details = summary.details
    if "nodes" in details:
        say(f"\nNodes ({len(details['nodes'])}):")
        say_table(
            (
                node["name"],
                node["op"],
                f"{node['dtype']} {shape_text(node['shape'])}" if node.get("dtype") else "",
                ", ".join(node["inputs"]),
            )
            for node in details["nodes"]
        )
    if "tensors" in details:
        say(f"\nTensors ({len(details['tensors'])}):")
        tensors = [
            (
                place(tensor["subgraph"], tensor["index"]),
                tensor["name"],
                tensor["dtype"],
                "constant" if tensor["constant"] else "",
                f"{tensor['bytes']:,}",
                shape_text(tensor["shape"]),
                _quantization_text(tensor["quantization"]),
            )
            for tensor in details["tensors"]
        ]
        say_table([("index", "name", "type", "", "bytes", "shape", ""), *tensors], right=(0, 4))
        say(f"\nOps ({len(details['operators'])}):")
        operators = [
            (place(o["subgraph"], o["index"]), o["op"], o["inputs"], o["outputs"]) for o in details["operators"]
        ]
        say_table([("index", "op", "inputs", "outputs"), *operators], right=[0])

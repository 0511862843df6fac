"""`yoloconv optimize`."""

import argparse
import re

import yoloconv
from yoloconv.choices import OPTIMIZE_TOLERANCE
from yoloconv.cli import options
from yoloconv.cli.terminal import one_line, say, say_table, shape_text


def _named_shape(text: str) -> tuple[str, list[int | None]]:
    name, _, listed = text.rpartition("=")
    sizes = re.split(r"\s*[,x]\s*", listed.strip("[]() "))
    if not all(re.fullmatch(r"[1-9][0-9]{0,8}|-1|\?|None", size) for size in sizes):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape: write 1,224,224,3, with ? for a free size")
    return name, [int(size) if size.isdigit() else None for size in sizes]


def _named_file(text: str) -> tuple[str, str]:
    return options.assignment(text) if "=" in text else ("", text)


class Arguments:
    model: str
    output: str
    outputs: list[str] | None
    inputs: list[str] | None
    set: list[tuple[str, str]] | None
    input_shape: list[tuple[str, list[int | None]]] | None
    sample: list[tuple[str, str]] | None
    tolerance: float
    no_verify: bool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="IN", help="a frozen graph from any tool (.pb or .pbtxt)")
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="the .pb to write")
    parser.add_argument(
        "--outputs",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="the nodes to keep (default: all that nothing reads)",
    )
    parser.add_argument("--inputs", nargs="+", action="extend", metavar="NAME", help="inner nodes to turn into inputs")
    parser.add_argument(
        "--set",
        type=options.assignment,
        action="append",
        metavar="NAME=VALUE",
        help="fix an input, as in training=false; may be repeated",
    )
    parser.add_argument(
        "--input-shape",
        type=_named_shape,
        action="append",
        metavar="[NAME=]1,224,224,3",
        help="restore an input's shape; ? is a free size",
    )
    parser.add_argument(
        "--sample",
        type=_named_file,
        action="append",
        metavar="[NAME=]FILE",
        help="the input to test on: a .npy, or any file for a string input (default: made up)",
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        default=OPTIMIZE_TOLERANCE,
        metavar="T",
        help="how far the two graphs may differ (default %(default)s)",
    )
    parser.add_argument("--no-verify", action="store_true", help="write the result without running either graph")


def run(arguments: Arguments) -> int:
    result = yoloconv.optimize(
        arguments.model,
        arguments.output,
        outputs=options.comma_separated(arguments.outputs),
        inputs=options.comma_separated(arguments.inputs),
        values=dict(arguments.set or ()),
        input_shapes=dict(arguments.input_shape or ()),
        samples=dict(arguments.sample or ()),
        verify=not arguments.no_verify,
        tolerance=arguments.tolerance,
    )
    before, after = result.ops_before, result.ops_after
    counts = [(op, before.get(op, 0), after.get(op, 0)) for op in before | after]
    say_table([("op", "before", "after"), *counts, ("all", sum(before.values()), sum(after.values()))], right=(1, 2))
    say(f"\nWrote {result.path}, with {result.folded_batch_norms} batch norms folded.")
    sides = (("input", result.inputs), ("output", result.outputs))
    say_table((side, t.name, t.dtype, shape_text(t.shape)) for side, tensors in sides for t in tensors)
    for sentence in result.left_alone:
        say(one_line(f"Left alone: {sentence}"))
    if result.max_error is None:
        say("Not verified.")
    else:
        say(f"Verified: the two graphs differ by at most {result.max_error:.1e} (limit {arguments.tolerance:g}).")
    return 0

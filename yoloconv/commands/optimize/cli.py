"""`yoloconv optimize`."""

import argparse

import yoloconv
from yoloconv.commands.optimize.options import OptimizeOptions
from yoloconv.options.declarations import parsed_keywords
from yoloconv.terminal import one_line, say, say_table, shape_text

OPTIONS = (OptimizeOptions,)


def run(arguments: argparse.Namespace) -> int:
    result = yoloconv.optimize(**parsed_keywords(arguments, OptimizeOptions))
    before = result.ops_before
    after = result.ops_after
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

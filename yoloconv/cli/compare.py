"""`yoloconv compare`."""

import argparse

import yoloconv
from yoloconv.cli.flags import add_flags, add_json, keywords
from yoloconv.cli.terminal import ProgressBar, one_line, say, say_json, say_table
from yoloconv.options.comparing import CompareOptions
from yoloconv.words import plural

_MOST_LISTED = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, CompareOptions)
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    with ProgressBar("B") as progress:
        result = yoloconv.compare(**keywords(arguments, CompareOptions), progress=progress)
    if arguments.json:
        say_json(result.to_dict())
    else:
        _say_comparison(result, arguments)
    return 0 if result.passed else 1


def _say_comparison(result: "yoloconv.Comparison", arguments: argparse.Namespace) -> None:
    if result.passed:
        differing = result.changed + result.lost + result.new
        allowed = f", but for {differing} that --allow covers" if differing else ""
        say(f"The same: {plural(result.same, 'object')} on {plural(result.pictures, 'image')}{allowed}.")
    else:
        say(f"DIFFERENT: {result.failure}")
    if result.same or result.worst:
        say(
            f"  {result.same} same, {result.changed} changed, {result.lost} lost (only in A), "
            f"{result.new} new (only in B)"
        )
    if result.same or result.changed:
        say(
            f"  Scores differ by up to {result.max_score_difference:.3f} (limit {arguments.score_tolerance:g}), and "
            f"boxes by up to {result.max_pixel_difference:.1f} pixels (limit {arguments.pixel_tolerance:g})."
        )
    for title, lacking in ((arguments.second, result.only_in_first), (arguments.first, result.only_in_second)):
        if lacking:
            some = ", ".join(lacking[:_MOST_LISTED]) + (", ..." if lacking[_MOST_LISTED:] else "")
            say(one_line(f"  {title} lacks {plural(len(lacking), 'image')}: {some}"))
    if result.cause:
        say("\nThe cause is in the program:")
        for cause, remedy in zip(result.cause, result.remedy, strict=True):
            say(f"  {cause[0].upper()}{cause[1:]}.\n    {remedy}")
    if result.explanation:
        say(result.explanation if result.cause else f"\n{result.explanation}")
    if result.worst:
        say("\nThe worst images:")
        rows = [
            (
                each.changed,
                each.lost,
                each.new,
                each.image if each.frame is None else f"{each.image}, frame {each.frame}",
            )
            for each in result.worst[:_MOST_LISTED]
        ]
        say_table([("changed", "lost", "new", ""), *rows], right=range(3))
    if result.drawn:
        say(f"\nDrawn side by side: {result.drawn[0].parent}")

"""`yoloconv compare`."""

import argparse

import yoloconv
from yoloconv.commands.compare.options import CompareOptions
from yoloconv.options.declarations import parsed_keywords
from yoloconv.terminal import ProgressBar, conclude, note, one_line, say, say_json, say_table
from yoloconv.words import plural

_MOST_LISTED = 5
OPTIONS = (CompareOptions,)


def run(arguments: argparse.Namespace) -> int:
    with ProgressBar("B") as progress:
        result = yoloconv.compare(**parsed_keywords(arguments, CompareOptions), progress=progress)
    if arguments.json:
        say_json(result.to_dict())
    else:
        _say_comparison(result, arguments)
    if arguments.report:
        tell = note if arguments.json else say
        tell(f"Report: {arguments.report}")
    return conclude(result.checks, arguments.json)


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
    if result.candidates:
        say("And one of these, which fit equally well:" if result.cause else "\nThe candidates for the cause:")
        for candidate in result.candidates:
            say(f"  {candidate[0].upper()}{candidate[1:]}.")
    if result.explanation:
        say(result.explanation if result.cause or result.candidates else f"\n{result.explanation}")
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

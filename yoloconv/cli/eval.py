"""`yoloconv eval`."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

import yoloconv
from yoloconv.cli.accuracy import say_accuracy
from yoloconv.cli.flags import add_flags, add_json, keywords
from yoloconv.cli.terminal import ProgressBar, note, say, say_json
from yoloconv.options.evaluating import RankOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, RankOptions)
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    try:
        with ProgressBar("B") as progress:
            ranking = yoloconv.rank(**keywords(arguments, RankOptions), progress=progress, command=arguments.command)
    except (yoloconv.YoloconvError, KeyboardInterrupt):
        if arguments.report and os.path.isfile(arguments.report):  # noqa: PTH113 (the name may be too long for pathlib)
            note(f"{arguments.report} was not written again: it shows an earlier run.")
        raise
    for entry in ranking.entries:
        if entry.error:
            note(f"error: {entry.error}" if entry.model in entry.error else f"error: {entry.label}: {entry.error}")
    if arguments.json:
        entries = ranking.to_list()
        say_json(entries if ranking.is_comparison else entries[0])
    else:
        say_accuracy(ranking)
        if ranking.convert_command:
            say(f"\nTo convert the best:\n  {ranking.convert_command}")
    if arguments.report:
        tell = note if arguments.json else say
        tell(f"Report: {Path(arguments.report)}")
    for entry in ranking.too_weak:
        assert entry.evaluation
        map50 = 100 * entry.evaluation.map50
        note(f"error: {entry.label}: its mAP50 of {map50:.2f} is below --min-map50 {arguments.min_map50:g}.")
    return 0 if ranking.is_complete and not ranking.too_weak else 1

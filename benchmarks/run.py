"""Time each case and its baselines in turn, as whole processes, and print the medians as tables.

Each row is kept as it is measured, so a long run can be continued. This process imports nothing large, because a
child's peak memory starts from its parent's.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.cases import ROOT, Case, Command, cases

Cost = tuple[float, float]  # seconds, and peak gigabytes
WORK = ROOT / "build" / "bench"


def measure(command: Command) -> Cost:
    os.sync()  # or one process would pay for the files that the one before it wrote
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen([str(part) for part in command], stdout=log, stderr=log, cwd=ROOT)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read().decode(errors='replace')[-2000:]}")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def medians(commands: Sequence[Command], rounds: int) -> list[Cost]:
    """The commands take turns, so that a slow minute of the machine hits them all."""
    runs = zip(*([measure(command) for command in commands] for _ in range(rounds)), strict=True)
    return [(statistics.median(s for s, _ in costs), statistics.median(gb for _, gb in costs)) for costs in runs]


def row_of(case: Case, rounds: int) -> str:
    for command in case.preparation:
        measure(command)
    commands = [case.ours, *(command for each in case.baselines.values() for command in each)]
    ours, *others = medians(commands, rounds * case.more_rounds)
    cells = []
    for name, own in case.baselines.items():
        costs = [others.pop(0) for _ in own]
        cost = sum(seconds for seconds, _ in costs), max(gigabytes for _, gigabytes in costs)
        ratio = f"{cost[0] / ours[0]:.2f}x as fast" if case.is_about_speed else f"{ours[0] / cost[0]:.2f}x the time"
        cells.append(f"{name}: {shown(cost)} (**{ratio}**)")
    return f"| {case.name} | {shown(ours)} | {'<br>'.join(cells)} |"


def shown(cost: Cost) -> str:
    return "{:.2f} s, {:.2f} GB".format(*cost)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder with models/ and coco/")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="run the rows whose name has this regular expression")
    parser.add_argument("--continue", dest="continues", action="store_true", help="keep the rows that were measured")
    arguments = parser.parse_args()
    kept = WORK / "rows.json"
    rows = json.loads(kept.read_text()) if kept.exists() else {}
    files = WORK / "files"
    if not arguments.continues:
        shutil.rmtree(files, ignore_errors=True)
    files.mkdir(parents=True, exist_ok=True)
    print("| Work | yoloconv | Baseline, and yoloconv against it |\n|---|---|---|")
    for case in cases(files, arguments.data.resolve()):
        if re.search(arguments.only, case.name):
            if not (arguments.continues and case.name in rows):
                rows[case.name] = row_of(case, arguments.rounds)
                kept.write_text(json.dumps(rows))
            print(rows[case.name], flush=True)


if __name__ == "__main__":
    main()

"""Compare the RAM that `inspect` gives with the arena that TFLite Micro takes.

Usage: python -m checks.micro_arena PYTHON_WITH_TFLITE_MICRO IMAGES WEIGHTS...
"""

import re
import subprocess
import sys
import tempfile
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import yoloconv

SIZES = ((96, 96), (192, 160), (320, 320))
MOST_OVER = 0.15
_MEASURE = (
    "import sys; from tflite_micro import runtime; "
    "runtime.Interpreter.from_file(sys.argv[1], arena_size=int(sys.argv[2])).print_allocations()"
)


def arena_bytes(python: str, model: Path, room_bytes: int) -> int:
    """It fails if the model does not start in that much room."""
    done = subprocess.run([python, "-c", _MEASURE, model, str(room_bytes)], capture_output=True, text=True)
    found = re.search(r"Arena allocation total (\d+) bytes", done.stdout + done.stderr)
    if not found:
        sys.exit(f"{model} does not start in {room_bytes:,} bytes:\n{done.stderr[-500:]}")
    return int(found[1])


def main(python: str, images: str, *models: str) -> None:
    warnings.simplefilter("ignore", yoloconv.YoloconvWarning)
    calibration = sorted(Path(images).glob("*.jpg"))[:2]
    with tempfile.TemporaryDirectory() as folder:
        for weights, size, is_int8 in product(models, SIZES, (True, False)):
            path = Path(folder, "m.tflite")
            options: dict[str, Any] = {"quantize": "int8", "calibration": calibration} if is_int8 else {}
            yoloconv.convert(weights, None, path, size=size, classes=[0], outputs="raw", verify=False, **options)
            ours = yoloconv.inspect(path).details["peak_ram_bytes"] or 0
            measured = arena_bytes(python, path, ours)
            precision = "int8" if is_int8 else "float32"
            print(
                f"{Path(weights).stem} at {size} in {precision}: {ours:,} for {measured:,} ({ours / measured - 1:+.1%})"
            )
            if not measured <= ours <= (1 + MOST_OVER) * measured:
                sys.exit("That is outside the limits.")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""EXIF's orientations."""

from typing import Any

from numpy.typing import NDArray

# For each: whether to exchange the axes, and then whether to reverse the rows and the columns.
TURNS = {2: (0, 0, 1), 3: (0, 1, 1), 4: (0, 1, 0), 5: (1, 0, 0), 6: (1, 0, 1), 7: (1, 1, 1), 8: (1, 1, 0)}


def as_stored(upright: NDArray[Any], orientation: int) -> NDArray[Any]:
    exchange, rows, columns = TURNS.get(orientation, (0, 0, 0))
    mirrored = upright[:: 1 - 2 * rows, :: 1 - 2 * columns]
    return mirrored.swapaxes(0, 1) if exchange else mirrored

"""Pick a small field out of a large protocol buffer, or put a large one in.

The protobuf library can only parse or write a whole message, which would copy all the weights.
"""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from google.protobuf.message import DecodeError

from yoloconv.errors import ModelError

Piece = bytes | memoryview
_MOST_FIELDS = 300_000  # of one message. Each takes microseconds to pass.


@contextmanager
def reading(content: Path | bytes, label: object) -> Iterator[memoryview]:
    """Copy what is wanted, so that the file is let go."""
    try:
        if isinstance(content, bytes):
            yield memoryview(content)
        else:
            with content.open("rb") as file:
                yield memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except OverflowError:
        raise ModelError(
            f"{label} has over {_MOST_FIELDS:,} nodes, which no YOLO has.", "Check that it is the right file."
        ) from None
    except (IndexError, ValueError, DecodeError):
        raise ModelError(f"{label} is damaged or cut off.", "Copy it again.") from None


def find_entry(path: Path, route: tuple[int, ...], key: str) -> memoryview | None:
    """The value for `key` in the maps or key-value lists that the field numbers in `route` lead to."""
    with reading(path, path) as data:
        return next((memoryview(value) for value in values_for(data, route, key)), None)


def values_for(message: memoryview, route: tuple[int, ...], key: str) -> Iterator[bytes]:
    for entry in fields(message, *route):
        if bytes(next(fields(entry, 1), b"")) == key.encode():
            yield bytes(next(fields(entry, 2), b""))


def fields(message: memoryview, number: int, *deeper: int) -> Iterator[memoryview]:
    """Each string or inner message with this field number, or those that `deeper` leads to within them."""
    position = 0
    for _ in range(_MOST_FIELDS):
        if position >= len(message):
            return
        tag, position = _varint(message, position)
        match tag & 7:
            case 0:
                position = _varint(message, position)[1]
            case 1 | 5:
                position += 8 if tag & 7 == 1 else 4
            case 2:
                size, start = _varint(message, position)
                position = start + size
                if position > len(message):
                    raise ValueError("a field runs past the end")
                if tag >> 3 == number:
                    yield from fields(message[start:position], *deeper) if deeper else [message[start:position]]
            case _:
                raise ValueError("an unknown wire type")
    raise OverflowError


def field(number: int, *pieces: Piece) -> list[Piece]:
    """The pieces as one string or inner message, without joining them."""
    start = bytearray([number << 3 | 2])
    size = sum(memoryview(piece).nbytes for piece in pieces)
    while size > 127:
        start.append(size & 127 | 128)
        size >>= 7
    return [bytes([*start, size]), *pieces]


def _varint(message: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (message[position] & 127) << shift
        position += 1
        if message[position - 1] < 128:
            return value, position
    raise ValueError("a number of more than 64 bits")

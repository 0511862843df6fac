"""Open a .tflite without running it."""

import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from yoloconv.contract.description import DESCRIPTION_KEY, Description
from yoloconv.errors import ModelError, first_line
from yoloconv.formats.tflite.library import schema


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The root table. FlatBuffers are read lazily, so damage shows only inside the block."""
    try:
        with path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        yield schema.Model.GetRootAs(data)
    except (struct.error, IndexError, ValueError, TypeError, AttributeError, OverflowError) as cause:
        raise ModelError(
            f"{path} is a damaged or cut-off TFLite file ({first_line(cause)}).", "Copy it again."
        ) from None


def text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")


def metadata_entries(model: Any) -> dict[str, bytes]:
    entries = (model.Metadata(index) for index in range(model.MetadataLength()))
    buffers = {text(entry.Name()): model.Buffers(entry.Buffer()) for entry in entries}
    return {name: buffer.DataAsNumpy().tobytes() if buffer.DataLength() else b"" for name, buffer in buffers.items()}


def read_description(path: Path) -> Description | None:
    with opened(path) as model:
        stored = metadata_entries(model).get(DESCRIPTION_KEY)
    return None if stored is None else Description.from_json(stored, path)

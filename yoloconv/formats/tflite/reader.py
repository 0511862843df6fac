"""Open a .tflite without running it."""

import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from yoloconv.errors import ModelError, first_line
from yoloconv.graph.description import DESCRIPTION_KEY, Description


@contextmanager
def opened(source: Path | bytes) -> Iterator[Any]:
    """The root table. FlatBuffers are read lazily, so damage shows only inside the block."""
    try:
        if isinstance(source, Path):
            with source.open("rb") as file:
                data: Any = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        else:
            data = source
        yield schema.Model.GetRootAs(data)
    except (struct.error, IndexError, ValueError, TypeError, AttributeError, OverflowError) as cause:
        raise ModelError(
            f"{source if isinstance(source, Path) else 'the model'}: is a damaged or cut-off TFLite file "
            f"({first_line(cause)}). Copy it again."
        ) from None


def text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")


def metadata_entries(model: Any) -> dict[str, bytes]:
    entries = (model.Metadata(index) for index in range(model.MetadataLength()))
    buffers = {text(entry.Name()): model.Buffers(entry.Buffer()) for entry in entries}
    return {name: buffer.DataAsNumpy().tobytes() if buffer.DataLength() else b"" for name, buffer in buffers.items()}


def read_description(source: Path | bytes) -> Description | None:
    with opened(source) as model:
        stored = metadata_entries(model).get(DESCRIPTION_KEY)
    return None if stored is None else Description.from_json(stored, source)

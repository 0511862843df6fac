"""A PyTorch state dict in a .safetensors file: the length of a header, that header as JSON, and the values."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yoloconv.importing.readers.containers.contents import Contents, StoredTensor, from_bfloat16

_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "I64": "<i8", "I32": "<i4"}


@contextmanager
def opened(path: Path) -> Iterator[Contents]:
    with path.open("rb") as file:
        header = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), path.stat().st_size)))
        start = file.tell()

        def read(entry: dict[str, Any]) -> NDArray[Any]:
            first, end = entry["data_offsets"]
            file.seek(start + first)
            data = file.read(min(end - first, path.stat().st_size))
            values = np.frombuffer(data, _DTYPES[entry["dtype"]]).reshape(entry["shape"])
            return from_bfloat16(values) if entry["dtype"] == "BF16" else values

        header.pop("__metadata__", None)
        tensors = {
            name: StoredTensor(tuple(entry["shape"]), partial(read, entry), entry["dtype"].startswith("I"))
            for name, entry in header.items()
        }
        yield Contents(tensors, kernels_hwio=False)

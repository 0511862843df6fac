"""PyTorch's .pt files, zipped or legacy. A pickle can name any function, so only tensors and containers are made."""

import io
import math
import mmap
import pickle
import pickletools
import re
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yoloconv.darknet import limits
from yoloconv.errors import WeightsError
from yoloconv.files import read_bytes
from yoloconv.trainers.containers.tensors import Contents, Tensor

_DTYPES = {
    "Float": "<f4",
    "Half": "<f2",
    "Double": "<f8",
    "BFloat16": "<u2",
    "Long": "<i8",
    "Int": "<i4",
    "Byte": "u1",
    "Bool": "?",
}
_INERT = re.compile(
    r"numpy\.(_?core\.multiarray\.(_reconstruct|scalar)|ndarray|dtype)|_codecs\.encode|argparse\.Namespace"
)
_PICKLE_BYTES = 2**26
_WRAPPERS = ("model", "state_dict", "model_state_dict")


class _Storage(NamedTuple):
    kind: str
    key: str
    length: int


class _View(NamedTuple):
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Inert:
    """Stands for a value that is no weight, such as the best fitness."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, path: Path) -> None:
        super().__init__(io.BytesIO(data), encoding="latin-1")
        self._path = path
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        full = f"{module}.{name}"
        if full == "collections.OrderedDict":
            return OrderedDict
        if full in ("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2"):
            return lambda *values: _View(*values[:4])
        if full == "torch._utils._rebuild_parameter":
            return lambda view, *_: view
        if module == "torch" and name.removesuffix("Storage") in _DTYPES:
            return name.removesuffix("Storage")
        if _INERT.fullmatch(full):
            return _Inert
        if module == "models.yolo" or module.startswith("ultralytics."):
            kind, tool = (
                ("YOLOv5", "its repository's export.py") if module == "models.yolo" else ("YOLOv8", "`yolo export`")
            )
            raise WeightsError(
                f"{self._path}: is a {kind} model or one of its family, which no cfg describes. Export it with {tool}."
            )
        raise WeightsError(
            f"{self._path}: names {full[:80]!r}, and yoloconv runs no code from a file. Where you trust it, save "
            "only its tensors, with torch.save(model.state_dict(), ...)."
        )

    def persistent_load(self, saved: Any) -> Any:
        return self.storages.setdefault(str(saved[2]), _Storage(saved[1], str(saved[2]), int(saved[4])))


@contextmanager
def opened(path: Path) -> Iterator[Contents]:
    with ExitStack() as stack:
        saved, read = (_zipped if read_bytes(path, WeightsError, 2) == b"PK" else _legacy)(path, stack)
        inner = next(
            (saved[key] for key in _WRAPPERS if isinstance(saved, dict) and isinstance(saved.get(key), dict)), saved
        )
        views = (
            {str(key): view for key, view in inner.items() if isinstance(view, _View)}
            if isinstance(inner, dict)
            else {}
        )
        tensors = {key: Tensor(tuple(view.shape), partial(_values, view, read)) for key, view in views.items()}
        yield Contents(tensors, False, "bare" if inner is saved else "wrapped")


def _unpickled(file: Any, path: Path) -> tuple[Any, dict[str, _Storage]]:
    """The next pickle. It is walked first, because the unpickler takes memory for whatever size it is told."""
    start = file.tell()
    for code, argument, position in pickletools.genops(file):
        if code.name.endswith("PUT") and int(argument or 0) > (position or 0) + 1:
            raise ValueError("its pickle numbers more values than it holds")
    length = file.tell() - start
    file.seek(start)
    return (unpickler := _Unpickler(file.read(length), path)).load(), unpickler.storages


def _zipped(path: Path, stack: ExitStack) -> tuple[Any, Callable[[str, int, int], bytes]]:
    archive = stack.enter_context(zipfile.ZipFile(path))
    (main,) = (
        entry for entry in archive.infolist() if entry.filename.count("/") == 1 and entry.filename.endswith("/data.pkl")
    )
    if main.file_size > _PICKLE_BYTES:
        raise ValueError(f"its pickle has {main.file_size:,} bytes")

    def read(key: str, start: int, size: int) -> bytes:
        with archive.open(f"{main.filename.removesuffix('.pkl')}/{key}") as file:
            file.seek(start)
            return file.read(size)

    return _unpickled(io.BytesIO(archive.read(main)), path)[0], read


def _legacy(path: Path, stack: ExitStack) -> tuple[Any, Callable[[str, int, int], bytes]]:
    """Three pickles of preamble, the object, the keys of its storages, and then each storage after its length."""
    data = stack.enter_context(mmap.mmap(stack.enter_context(path.open("rb")).fileno(), 0, access=mmap.ACCESS_READ))
    if _unpickled(data, path)[0] != 0x1950A86A20F9469CFC6C:
        raise ValueError("PyTorch did not write it")
    *_, (saved, storages), (keys, _) = (_unpickled(data, path) for _ in range(4))
    starts, position = {}, data.tell()
    for key in keys:
        starts[key] = position + 8
        position += 8 + storages[key].length * np.dtype(_DTYPES[storages[key].kind]).itemsize
    if position > len(data):
        raise ValueError(f"it has {len(data):,} of {position:,} bytes")
    return saved, lambda key, start, size: data[starts[key] + start : starts[key] + start + size]


def _values(view: _View, read: Callable[[str, int, int], bytes]) -> NDArray[Any]:
    dtype = np.dtype(_DTYPES[view.storage.kind])
    extent = 1 + sum((size - 1) * stride for size, stride in zip(view.shape, view.strides, strict=True))
    fits = min(view.offset, *view.strides, 0) == 0 and view.offset + extent <= view.storage.length
    if not fits or max(extent, math.prod(view.shape)) * dtype.itemsize > limits.MODEL_BYTES:
        raise ValueError("a tensor reaches outside its storage")
    data = read(view.storage.key, view.offset * dtype.itemsize, extent * dtype.itemsize)
    strides = [stride * dtype.itemsize for stride in view.strides]
    values: NDArray[Any] = np.ndarray(view.shape, dtype, data, strides=strides)
    return (values.astype(np.uint32) << 16).view(np.float32) if view.storage.kind == "BFloat16" else values

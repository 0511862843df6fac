"""PyTorch's .pt files, zipped or legacy. A pickle can name any function, so only tensors and containers are made."""

import io
import math
import mmap
import pickle
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from yoloconv.errors import Message, UsageError, WeightsError, inform
from yoloconv.files import read_bytes
from yoloconv.importing.readers.containers.contents import (
    Contents,
    StoredTensor,
    check_pickle,
    from_bfloat16,
    most_unpacked_bytes,
)
from yoloconv.shell import quoted

_DTYPES = {
    "Float": "<f4",
    "Half": "<f2",
    "Double": "<f8",
    "BFloat16": "<u2",
    "Long": "<i8",
    "Int": "<i4",
    "Short": "<i2",
    "Char": "i1",
    "Byte": "u1",
    "Bool": "?",
}
_PICKLE_BYTES = 2**26
_USUAL_KEYS = ("model", "state_dict", "model_state_dict")
_MOST_AXES = 8
_MOST_REPEATED = 2**16  # values
_DEEPEST = 4  # dicts around the weights


class _Storage(NamedTuple):
    kind: str
    key: str
    length: int


class _View(NamedTuple):
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Inert(dict[Any, Any]):
    """Stands for any other class or function that the file names, and for whatever that would have made."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *_: object, **__: object) -> None: ...

    def __call__(self, *_: object) -> "_Inert":
        return _Inert()

    def _ignore(self, _: object) -> None: ...

    __setstate__ = append = extend = add = _ignore


class _OrderedDict(dict[Any, Any]):
    def __init__(self, pairs: Any = ()) -> None:
        """Python 2 gave its items as a list. Emptying that keeps a file from having it copied without end."""
        super().__init__(pairs)
        if pairs:
            pairs.clear()

    def __setstate__(self, _: object) -> None: ...


def _view(storage: object, offset: Any, shape: Any, strides: Any, *_: object) -> _View:
    numbers = (offset, *shape[: _MOST_AXES + 1], *strides[: _MOST_AXES + 1])
    is_plain = isinstance(storage, _Storage) and len(shape) == len(strides) <= _MOST_AXES
    if not (is_plain and all(isinstance(number, int) and number >= 0 for number in numbers)):
        raise ValueError("a tensor has no plain shape")
    return _View(cast(_Storage, storage), offset, tuple(shape), tuple(strides))


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, path: Path) -> None:
        super().__init__(io.BytesIO(data), encoding="latin-1")
        self._path = path
        self.storages: dict[str, _Storage] = {}
        self.others: list[str] = []  # the names that were given a stand-in

    def find_class(self, module: str, name: str) -> Any:
        full = f"{module}.{name}"
        if full == "collections.OrderedDict":
            return _OrderedDict
        if full in ("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2"):
            return _view
        if full == "torch._utils._rebuild_parameter":
            return lambda view, *_: _view(*view)
        if module == "torch" and name.removesuffix("Storage") in _DTYPES:
            return name.removesuffix("Storage")
        if module == "models.yolo":
            raise self._later_yolo("YOLOv5", "its repository's export.py")
        if module.startswith("ultralytics."):
            raise self._later_yolo("YOLOv8", "`yolo export`")
        self.others.append(full)
        return _Inert

    def _later_yolo(self, kind: str, tool: str) -> WeightsError:
        return WeightsError(
            f"{self._path} is a {kind} model or one of its family, which no cfg describes.", f"Export it with {tool}."
        )

    def persistent_load(self, saved: Any) -> Any:
        _, kind, key, _, length = saved[:5]
        if not (isinstance(key, str | int) and isinstance(length, int)):
            raise ValueError("a storage has no plain key and length")
        return self.storages.setdefault(str(key), _Storage(kind, str(key), length))


class _Pickled(NamedTuple):
    value: Any
    storages: dict[str, _Storage]
    others: list[str]


@contextmanager
def opened(path: Path, asked_key: str | None) -> Iterator[Contents]:
    with ExitStack() as stack:
        unpack = _zipped if read_bytes(path, WeightsError, 2) == b"PK" else _legacy
        saved, read = unpack(path, stack)
        found = _state_dicts(saved.value)
        if not found:
            raise WeightsError(*_why_no_weights(path, saved.others))
        key = _chosen(list(found), asked_key, path)
        tensors = {}
        for name, value in found[key].items():
            if not isinstance(name, str):
                continue
            if isinstance(value, _View):
                is_integer = np.dtype(_DTYPES[value.storage.kind]).kind != "f" and value.storage.kind != "BFloat16"
                tensors[name] = StoredTensor(tuple(value.shape), partial(_values, value, read), is_integer)
            elif isinstance(value, _Inert) and "." in name:
                raise WeightsError(
                    f"{path}: its {name[:80]!r} is no plain tensor.", "Save the float model's state_dict()."
                )
        signs = frozenset(name for name in saved.value if isinstance(name, str)) if key else frozenset()
        yield Contents(tensors, False, signs, key if len(found) > 1 else None)


def _state_dicts(saved: Any) -> dict[str, dict[Any, Any]]:
    """Each dict that holds a layer's kernel, by the keys that lead to it. An optimizer's state names no layers."""
    found = {}
    level = [("", saved)]
    seen = set()
    for _ in range(_DEEPEST):
        inner: list[tuple[str, Any]] = []
        for key, value in level:
            if not isinstance(value, dict) or id(value) in seen:
                continue
            seen.add(id(value))
            named = [(name, entry) for name, entry in value.items() if isinstance(name, str)]
            if any("." in name and isinstance(entry, _View) and len(entry.shape) == 4 for name, entry in named):
                found[key] = value
            inner += [(f"{key}.{name}" if key else name, entry) for name, entry in named]
        level = inner
    return found


def _why_no_weights(path: Path, others: list[str]) -> Message:
    classes = [name for name in others if not name.startswith(("numpy.", "_codecs."))]
    if not classes:
        return Message(f"{path} holds no dict with the kernels of convolutions.", "Give a YOLO model's checkpoint.")
    return Message(
        f"{path} holds no dict of tensors. It names {classes[0][:80]!r}, and yoloconv runs no code from a file.",
        "Where you trust it, save only its tensors, with torch.save(model.state_dict(), ...).",
    )


def _chosen(keys: list[str], asked: str | None, path: Path) -> str:
    choices = " or ".join(f"--weights-key {quoted(key[:80])}" for key in keys[:8])
    if asked is not None:
        if asked not in keys:
            remedy = f"Use {choices}." if len(keys) > 1 else "It has only one set, so drop --weights-key."
            raise UsageError(f"{path} holds no weights under {asked!r}.", remedy)
        return asked
    if len(keys) == 1:
        return keys[0]
    plain = [key for key in keys if key in _USUAL_KEYS] or [key for key in keys if "ema" not in key.lower()]
    if len(plain) != 1:
        raise UsageError(f"{path} holds {len(keys)} sets of weights.", f"Choose one with {choices}.")
    others = [key for key in keys if key != plain[0]]
    how = " or ".join(f"--weights-key {quoted(key[:80])}" for key in others[:8])
    inform(f"{path}: its weights under {plain[0]!r} are used, and it holds others too. To take those, add {how}.")
    return plain[0]


def _unpickled(file: Any, path: Path) -> _Pickled:
    """The next pickle."""
    start = file.tell()
    check_pickle(file)
    length = file.tell() - start
    file.seek(start)
    unpickler = _Unpickler(file.read(length), path)
    return _Pickled(unpickler.load(), unpickler.storages, unpickler.others)


def _zipped(path: Path, stack: ExitStack) -> tuple[_Pickled, Callable[[str, int, int], bytes]]:
    archive = stack.enter_context(zipfile.ZipFile(path))
    (main,) = (
        entry for entry in archive.infolist() if entry.filename.count("/") == 1 and entry.filename.endswith("/data.pkl")
    )
    if main.file_size > _PICKLE_BYTES:
        raise ValueError(f"its pickle has {main.file_size:,} bytes")
    unpacked_bytes = sum(entry.file_size for entry in archive.infolist())
    if unpacked_bytes > most_unpacked_bytes(path):
        raise ValueError(f"it unpacks to {unpacked_bytes:,} bytes")
    if damaged := archive.testzip():  # reading a part of an entry would not check it
        raise ValueError(f"{damaged[:80]!r} has a wrong checksum")

    def read(key: str, start: int, size: int) -> bytes:
        with archive.open(f"{main.filename.removesuffix('.pkl')}/{key}") as file:
            file.seek(start)
            return file.read(size)

    return _unpickled(io.BytesIO(archive.read(main)), path), read


def _legacy(path: Path, stack: ExitStack) -> tuple[_Pickled, Callable[[str, int, int], bytes]]:
    """Three pickles of preamble, the object, the keys of its storages, and then each storage after its length."""
    data = stack.enter_context(mmap.mmap(stack.enter_context(path.open("rb")).fileno(), 0, access=mmap.ACCESS_READ))
    magic = _unpickled(data, path)
    if magic.others:
        raise WeightsError(*_why_no_weights(path, magic.others))
    if magic.value != 0x1950A86A20F9469CFC6C:
        raise ValueError("PyTorch did not write it")
    _version, _system, saved, keys = (_unpickled(data, path) for _ in range(4))
    storages = saved.storages
    starts = {}
    position = data.tell()
    for key in keys.value:
        starts[key] = position + 8
        position += 8 + storages[key].length * np.dtype(_DTYPES[storages[key].kind]).itemsize
    if position > len(data):
        raise ValueError(f"it has {len(data):,} of {position:,} bytes")
    return saved, lambda key, start, size: data[starts[key] + start : starts[key] + start + size]


def _values(view: _View, read: Callable[[str, int, int], bytes]) -> NDArray[Any]:
    dtype = np.dtype(_DTYPES[view.storage.kind])
    extent = 1 + sum((size - 1) * stride for size, stride in zip(view.shape, view.strides, strict=True))
    # With strides of 0, a few stored values could stand for any number.
    if view.offset + extent > view.storage.length or math.prod(view.shape) > max(extent, _MOST_REPEATED):
        raise ValueError("a tensor reaches outside its storage")
    data = read(view.storage.key, view.offset * dtype.itemsize, extent * dtype.itemsize)
    strides = [stride * dtype.itemsize for stride in view.strides]
    values: NDArray[Any] = np.ndarray(view.shape, dtype, data, strides=strides)
    return from_bfloat16(values) if view.storage.kind == "BFloat16" else values

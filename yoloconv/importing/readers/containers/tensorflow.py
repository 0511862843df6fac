"""Checkpoints of TensorFlow 1 and 2."""

import glob
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from yoloconv.errors import WeightsError
from yoloconv.files import decode_syntax, is_file, read_bytes
from yoloconv.importing.readers.containers.contents import Contents, StoredTensor
from yoloconv.libraries import library_errors
from yoloconv.scratch import temporary_folder

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"


def index_of(path: Path) -> Path | None:
    """The .index file of the checkpoint that a prefix, one of its files or its folder stands for."""
    if os.path.isdir(path):  # noqa: PTH112 (the name may be too long for pathlib)
        return _latest(path) or _latest(path / "variables")
    if path.name == "checkpoint" and is_file(path):
        return _latest(path.parent)
    prefix = re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", path.name)
    if prefix == path.name and os.path.lexists(path):  # a prefix is no file
        return None
    index = path.with_name(f"{prefix}.index")
    return index if is_file(index) else None


def files_of(index: Path) -> list[Path]:
    return [index, *sorted(path for path in index.parent.iterdir() if path.name.startswith(f"{index.stem}.data-"))]


def _latest(folder: Path) -> Path | None:
    found = {path.stem: path for path in folder.glob("*.index")}
    if len(found) <= 1:
        return next(iter(found.values()), None)
    state = (
        decode_syntax(read_bytes(folder / "checkpoint", WeightsError, 4096))
        if (folder / "checkpoint").is_file()
        else ""
    )
    named = re.match(r'model_checkpoint_path: "(?:.*[/\\])?(.*)"', state)
    if named and named[1] in found:
        return found[named[1]]
    raise WeightsError(f"{folder} holds {len(found)} checkpoints.", f"Name one, such as {folder / max(found)}.")


@contextmanager
def opened(index: Path) -> Iterator[Contents]:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with library_errors("Reading a TensorFlow checkpoint"):
        import tensorflow as tf
        from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph
    with _plain_prefix(index) as prefix:
        reader = tf.compat.v1.train.NewCheckpointReader(prefix)

        def read(key: str) -> Any:
            return reader.get_tensor(key)

        shapes = reader.get_variable_to_shape_map()
        dtypes = reader.get_variable_to_dtype_map()
        names = {key: key for key in shapes}
        signs: set[str] = set()
        if (
            shapes.pop(_OBJECT_GRAPH, None) is not None
        ):  # its keys count layers by depth, so Keras's own names are needed
            for node in TrackableObjectGraph.FromString(reader.get_tensor(_OBJECT_GRAPH)).nodes:
                names |= {entry.checkpoint_key: entry.full_name for entry in node.attributes if entry.full_name}
            shapes = {key: shape for key, shape in shapes.items() if not _is_training_state(key, shape)}
            if any(key.count("layer_with_weights") > 1 or key.startswith("variables/") for key in shapes):
                signs.add("nested")
        tensors: dict[str, StoredTensor] = {}
        for key, shape in shapes.items():
            name = key if names[key] in tensors else names[key]
            tensors[name] = StoredTensor(tuple(shape), partial(read, key), dtypes[key].is_integer)
        try:
            yield Contents(tensors, True, frozenset(signs))
        finally:
            reader = None  # only this closes its files, and Windows deletes no open file


def _is_training_state(key: str, shape: Sequence[int]) -> bool:
    """The optimizer's, or a single number that hangs on the checkpoint itself and so belongs to no layer."""
    is_counter = not shape and key.count("/") == 2  # as in step/.ATTRIBUTES/VARIABLE_VALUE
    return is_counter or bool(re.search(r"(^|/)optimizer/|OPTIMIZER_SLOT|(^|/)keras_api/|OBJECT_CONFIG", key))


@contextmanager
def _plain_prefix(index: Path) -> Iterator[str]:
    """TensorFlow takes a prefix both for a pattern and for a path, so no escaping helps. A plain name does.

    It is a copy, since on Windows a symbolic link needs a privilege.
    """
    prefix = str(index.with_suffix(""))
    if glob.escape(prefix) == prefix:
        yield prefix
        return
    with temporary_folder() as folder:
        for file in files_of(index):
            shutil.copyfile(file, folder / ("model" + file.name.removeprefix(index.stem)))
        yield str(folder / "model")

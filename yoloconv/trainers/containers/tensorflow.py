"""Checkpoints of TensorFlow 1 and 2."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from yoloconv.errors import WeightsError, missing_package
from yoloconv.files import decode_syntax, read_bytes
from yoloconv.trainers.containers.tensors import Contents, Tensor

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"


def index_of(path: Path) -> Path | None:
    """The .index file of the checkpoint that a prefix, one of its files or its folder stands for."""
    if not path.name or path.is_dir():
        return _latest(path) or (_latest(path / "variables") if (path / "variables").is_dir() else None)
    if path.name == "checkpoint" and path.is_file():
        return _latest(path.parent)
    index = path.with_name(re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", path.name) + ".index")
    return index if index.is_file() and (not path.exists() or index.stem != path.name) else None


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
    if (named := re.match(r'model_checkpoint_path: "(?:.*[/\\])?(.*)"', state)) and named[1] in found:
        return found[named[1]]
    raise WeightsError(f"{folder}: holds {len(found)} checkpoints. Name one, such as {folder / max(found)}.")


@contextmanager
def opened(index: Path) -> Iterator[Contents]:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        import tensorflow as tf
        from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph
    except ImportError as cause:
        raise missing_package("tensorflow", "Reading a TensorFlow checkpoint", cause) from None
    reader = tf.compat.v1.train.NewCheckpointReader(str(index.with_suffix("")))
    shapes = reader.get_variable_to_shape_map()
    names, form = {key: key for key in shapes}, "TensorFlow 1"
    if shapes.pop(_OBJECT_GRAPH, None) is not None:  # its keys count layers by depth, so Keras's own names are needed
        nodes = TrackableObjectGraph.FromString(reader.get_tensor(_OBJECT_GRAPH)).nodes
        names |= {
            entry.checkpoint_key: entry.full_name for node in nodes for entry in node.attributes if entry.full_name
        }
        shapes = {
            key: shape
            for key, shape in shapes.items()
            if not re.search(r"^optimizer/|OPTIMIZER_SLOT|^keras_api/|^save_counter/|OBJECT_CONFIG", key)
        }
        form = (
            "nested"
            if any(key.count("layer_with_weights") > 1 or key.startswith("variables/") for key in shapes)
            else "flat"
        )
    tensors: dict[str, Tensor] = {}
    for key, shape in shapes.items():
        tensors[key if names[key] in tensors else names[key]] = Tensor(tuple(shape), partial(reader.get_tensor, key))
    yield Contents(tensors, True, form)

"""TensorFlow's threads do not survive a fork, so a forked process would wait for them for ever."""

import os

from yoloconv.errors import ModelError

_started_in: list[int] = []  # the process that first opened a model in TensorFlow


def note_start() -> None:
    if not _started_in:
        _started_in.append(os.getpid())


def refuse_if_forked(label: str) -> None:
    if _started_in != [os.getpid()]:
        raise ModelError(
            f"{label}: cannot run in a process that was forked after TensorFlow had started. Make the pool with "
            'multiprocessing.get_context("spawn"), or use a .tflite or .onnx.'
        )

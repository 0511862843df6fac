"""The one place that imports Keras."""

import os

from yoloconv.libraries import library_errors

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
with library_errors("Work on a Keras model"):
    import keras

__all__ = ["keras"]

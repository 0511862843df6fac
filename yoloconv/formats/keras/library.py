"""The one place that imports Keras."""

import os

from yoloconv.errors import missing_package

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
try:
    import keras
except ImportError as cause:
    raise missing_package("tensorflow", "Work on a Keras model", cause) from None

__all__ = ["keras"]

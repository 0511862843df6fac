"""The one place that imports TensorFlow, without its start-up noise."""

import os

from yoloconv.libraries import library_errors

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
with library_errors("Work on a TensorFlow graph"):
    import tensorflow as tf
    from google.protobuf import message, text_format
    from tensorflow.core.protobuf import saved_model_pb2
    from tensorflow.python.framework import op_def_registry
    from tensorflow.python.grappler import tf_optimizer

tf.get_logger().setLevel("ERROR")

GraphDef = tf.compat.v1.GraphDef
NodeDef = tf.compat.v1.NodeDef
SavedModel = saved_model_pb2.SavedModel

__all__ = ["GraphDef", "NodeDef", "SavedModel", "message", "op_def_registry", "text_format", "tf", "tf_optimizer"]

"""The one place that imports TensorFlow, without its start-up noise."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

tf.get_logger().setLevel("ERROR")

GraphDef = tf.compat.v1.GraphDef
NodeDef = tf.compat.v1.NodeDef
SavedModel = saved_model_pb2.SavedModel

__all__ = ["GraphDef", "NodeDef", "SavedModel", "tf"]

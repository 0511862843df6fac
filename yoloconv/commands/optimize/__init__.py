"""Strip a frozen graph for inference. All modules here but `job` load TensorFlow."""

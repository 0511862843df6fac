"""Read the checkpoints of Keras, TensorFlow and PyTorch ports as a `Network` and its weights."""

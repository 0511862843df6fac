"""Keras 3 models, which can be trained and read back."""

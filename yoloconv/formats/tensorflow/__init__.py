"""Frozen graphs and SavedModels. Importing any module here loads TensorFlow."""

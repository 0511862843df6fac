"""Frozen graphs, text graphs and SavedModels. All modules here but `format` and `names` load TensorFlow."""

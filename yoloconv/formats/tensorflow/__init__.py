"""Frozen graphs, text graphs and SavedModels. Only the modules that import `library` load TensorFlow."""

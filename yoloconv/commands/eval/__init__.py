"""Measure a model's accuracy on labelled images."""

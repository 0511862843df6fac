"""Measure a model's accuracy on labelled images."""

EVALUATION_THRESHOLD = 0.005  # that of Darknet's `detector map`

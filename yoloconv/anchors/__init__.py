"""Measure and check anchors on images. A model is known here only as a function from pixels to boxes."""

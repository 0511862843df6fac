"""Quantize a graph to int8 without losing its accuracy. docs/tflite.md explains the method."""

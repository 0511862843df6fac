"""Derive a cfg from a graph: fold its steps into layers, find its heads, and write those as sections."""

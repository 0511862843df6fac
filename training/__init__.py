"""Generates the scenes of the demonstration model and trains it."""

"""Darknet in plain NumPy: channels first, batch norm unfolded, and nothing shared with `graph`."""

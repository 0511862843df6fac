"""Run a detector over many sources, on threads or on a cluster."""

"""yoloconv beside its baselines: `make bench`."""

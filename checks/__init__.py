"""Scripts that run an export in another program's environment, where yoloconv is not installed."""

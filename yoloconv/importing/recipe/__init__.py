"""Make a model's `Recipe` from the options, the cfg, the file and the port that trained it."""

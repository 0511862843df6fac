"""A module for each kind of output. `Description.output_kind` picks one by its stored name."""

"""From what the user gave to a `Model` that can be run: ours, Darknet's or another tool's."""

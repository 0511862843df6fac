"""Read Darknet's files: .cfg, .weights, .names and .data."""

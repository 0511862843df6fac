"""Open a file or an imported network as a `Model`."""

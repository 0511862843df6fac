"""A `WeightsReader` for each kind of file that holds weights."""

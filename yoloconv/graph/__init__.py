"""Lower a Darknet network to a few channels-last ops, which every file format is written from."""

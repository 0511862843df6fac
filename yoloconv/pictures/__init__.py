"""Read a picture, and fit it to a network's input. Nothing here knows a model."""

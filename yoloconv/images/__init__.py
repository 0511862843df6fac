"""Read an image, a video or a labelled data set, and fit an image to a network's input. Nothing here knows a model."""

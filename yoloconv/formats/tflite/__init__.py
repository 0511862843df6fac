"""TFLite files, read and written with LiteRT's schema classes and without TensorFlow."""

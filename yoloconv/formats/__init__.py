"""A sub-package for each family of file formats. Its `format` module loads no library until it has work."""

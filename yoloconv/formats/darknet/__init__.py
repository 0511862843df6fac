"""Darknet's own files, as `inspect` sees them."""

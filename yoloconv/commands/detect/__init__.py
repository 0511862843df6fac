"""Find objects in many sources, and write a folder of results."""

"""Compare the objects of two models or programs, and explain how they differ."""

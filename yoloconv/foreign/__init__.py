"""Work out how another tool's export takes pixels, and what its outputs mean."""

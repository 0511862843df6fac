"""Run another tool's export: work out how it takes pixels and what its outputs mean."""

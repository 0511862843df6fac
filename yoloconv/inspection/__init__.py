"""Say what is in a file."""

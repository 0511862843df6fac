"""The result folder: its lock, journal, files and images."""

"""What a file promises: its description, how its input is encoded, and each kind of output."""

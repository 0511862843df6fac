"""How long jobs report their progress. Only the command line turns it into a bar."""

from collections.abc import Callable

Progress = Callable[[int, int], None]  # called with the amount done and the total

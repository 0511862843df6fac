"""A folder for each command: its `options`, its `job`, and in `cli` what it prints.

The first and the last import no library, so that `--help` is quick.
"""

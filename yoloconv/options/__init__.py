"""Each option, declared once: its keyword, type, default, flag and help.

A public function takes the fields of one of these classes as its parameters, and its command takes their flags.
Nothing here imports a library, so that `--help` is quick.
"""

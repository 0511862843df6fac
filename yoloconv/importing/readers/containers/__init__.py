"""Each kind of file, as named tensors. None of these knows a network, and none runs a file's code."""

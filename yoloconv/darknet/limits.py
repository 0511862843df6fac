"""Limits, far above any real model, that keep a damaged file from exhausting the machine."""

CFG_BYTES = 4 * 2**20
NAMES_BYTES = 16 * 2**20
LAYERS = 4_000
INPUT_SIDE = 16_384
WINDOW_SIDE = 256
LIST_ITEMS = 1_024
TENSOR_VALUES = 2**29
ALL_TENSOR_VALUES = 2**33
OPERATIONS = 50 * 10**12
BATCH = 4_096
# Protocol buffers (.pb, .onnx) and FlatBuffers (.tflite) use signed 32-bit sizes.
MODEL_BYTES = 2**31 - 2**24

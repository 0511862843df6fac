"""int8 as QuantizeLinear and DequantizeLinear around float ops, which engines fuse, and fp16 kernels."""

import numpy as np

from yoloconv.contract.tensors import Array
from yoloconv.formats.onnx.emitter import Emitter
from yoloconv.graph import ops
from yoloconv.graph.ops import Encoding


def rounded(emit: Emitter, x: str, scale: float, copy: int = 0) -> str:
    """`copy` numbers the pairs on one tensor. It goes into the unused axis, or ONNX Runtime would merge them."""
    encoding = emit.constant("scale", scale, np.float32), emit.constant("zero_point", 0, np.int8)
    return emit("DequantizeLinear", emit("QuantizeLinear", x, *encoding, axis=copy), *encoding)


def unchanged(emit: Emitter, x: str) -> str:
    """A float node that no optimizer removes, to stand between a DequantizeLinear and its readers."""
    return emit("LeakyRelu", x, alpha=1.0)


def stored(emit: Emitter, values: Array, scales: Array | float) -> str:
    """A constant that is int8 already, with one scale or with one for each filter."""
    encoding = emit.constant("scales", scales, np.float32), emit.constant("zero_points", np.zeros_like(scales), np.int8)
    return emit("DequantizeLinear", emit.constant("int8", values, np.int8), *encoding, axis=0)


def centred(emit: Emitter, x: str, pads: list[int], encoding: Encoding) -> str:
    """TensorRT takes no zero point but 0, which would leave the pixels 7 bits. So they are shifted in float.

    Their border is black, and no longer zero, so it has to come first.
    """
    if any(pads):
        x = emit("Pad", x, emit.constant("pads", [0, 0, *pads[:2], 0, 0, *pads[2:]]))
    return rounded(
        emit, emit("Add", x, emit.constant("shift", encoding.zero_point * encoding.scale, np.float32)), encoding.scale
    )


def weights(emit: Emitter, op: ops.Conv, incoming: Encoding | None) -> tuple[str, str]:
    """The kernel and the bias. The bias is float, as TensorRT requires, and undoes the shift of `centred`."""
    if op.kernel_scales is not None and incoming:
        steps = op.bias - incoming.zero_point * op.kernel_oihw.sum(axis=(1, 2, 3), dtype=np.int64)
        bias = steps * op.kernel_scales.astype(np.float64) * incoming.scale
        return stored(emit, op.kernel_oihw, op.kernel_scales), emit.constant("bias", bias, np.float32)
    kernel = emit.constant("kernel", op.kernel_oihw, np.float16 if op.half else np.float32)
    return emit.to_float(kernel) if op.half else kernel, emit.constant("bias", op.bias, np.float32)

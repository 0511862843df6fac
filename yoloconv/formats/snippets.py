"""Parts of the Python lines that run a file, which all formats share."""

from collections.abc import Callable

from yoloconv.contract.description import Description
from yoloconv.contract.tensors import TensorInfo
from yoloconv.formats.summary import Summary


def examples(summary: Summary) -> list[tuple[TensorInfo, str]]:
    """Each input that has to be fed, with an expression for a value."""
    return [
        (tensor, _example(tensor, summary.description))
        for tensor in summary.inputs
        if not tensor.details.get("optional")
    ]


def feeds(summary: Summary, key: Callable[[str], str] = str) -> str:
    return "{" + ", ".join(f"{key(tensor.name)!r}: {value}" for tensor, value in examples(summary)) + "}"


def _example(tensor: TensorInfo, description: Description | None) -> str:
    if description and description.size_step:
        return f"np.zeros({[description.batch or 1, *description.input_encoding.dims]}, {tensor.dtype!r})"
    if tensor.dtype == "string":
        data = "open('YOUR_FILE', 'rb').read()"
        return f"[{data}]{f' * {tensor.shape[0]}' if (tensor.shape[0] or 1) > 1 else ''}" if tensor.shape else data
    shape = (
        [1, 224, 224, 3]
        if tensor.shape is None
        else [size or (224 if axis else 1) for axis, size in enumerate(tensor.shape)]
    )
    return f"np.zeros({shape}, {tensor.dtype!r})"

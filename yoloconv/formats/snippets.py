"""Parts of the Python lines that run a file, which all formats share."""

from collections.abc import Callable

from yoloconv.bundled import DEMO_FOLDER
from yoloconv.contract.description import Description
from yoloconv.formats.summary import Summary
from yoloconv.tensors import TensorInfo


def examples(summary: Summary) -> list[tuple[TensorInfo, str]]:
    """Each input that has to be fed, with an expression for a value."""
    return [
        (tensor, _example(tensor, summary.description))
        for tensor in summary.inputs
        if not tensor.details.get("optional")
    ]


def image_lines(summary: Summary) -> list[str]:
    """For one of our files: from an image to `image`, and to the `batch` that it takes."""
    if not (own := summary.description) or own.channels not in (1, 3):
        return []
    path = str(DEMO_FOLDER / "samples" / "scene-1.jpg")
    count = f" * {own.batch}" if own.batch and own.batch > 1 else ""
    flag = "cv2.IMREAD_GRAYSCALE" if own.channels == 1 else "cv2.IMREAD_COLOR"
    if own.input_type == "encoded":
        return [f"batch = [open({path!r}, 'rb').read()]{count}  # put your image here"]
    lines = [  # on Windows, cv2.imread takes only ASCII paths
        "import cv2",
        f"image = cv2.imdecode(np.fromfile({path!r}, 'uint8'), {flag})  # put your image here",
    ]
    if own.output_kind.made_for_opencv:
        return lines
    pixels = f"cv2.resize(image, {own.width, own.height})[..., {'None' if own.channels == 1 else '::-1'}]"
    if own.layout == "nchw":
        pixels += ".transpose(2, 0, 1)"
    if own.input_type == "int8":
        pixels += " - 128.0"
    elif own.input_type != "uint8" and own.input_range == 1:
        pixels += " / 255"
    remark = f"for a trial; `yoloconv example` writes Darknet's own {own.resize}"
    return [*lines, f"batch = np.array([{pixels}]{count}, {own.input_type!r})  # {remark}"]


def feeds(summary: Summary, key: Callable[[str], str] = str) -> str:
    return "{" + ", ".join(f"{key(tensor.name)!r}: {value}" for tensor, value in examples(summary)) + "}"


def _example(tensor: TensorInfo, description: Description | None) -> str:
    if description and description.channels in (1, 3):
        return "batch"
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

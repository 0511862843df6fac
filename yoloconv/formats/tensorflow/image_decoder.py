"""Decode a batch of image files inside the graph, and fit each to the network exactly as `detect` does.

The images differ in size, so this is a loop. It is TensorFlow 1's kind, which every release runs.
"""

from typing import Any

import numpy as np

from yoloconv.contract.description import Description
from yoloconv.formats.tensorflow.emitter import BOOL, BYTE, DOUBLE, FLOAT, INT, STRING, Emitter, Shape, Type
from yoloconv.images.image_files import TURNS

PLACEMENTS = "pixels/placements"  # for each image: where it starts in the input, and its size there, as y and x
_EXIF_BYTES = 4096  # the orientation is among a file's first tags
# The orientation's tag, type and count, in both byte orders, and where its value stands after them.
_ORIENTATION_TAGS = (([1, 18, 0, 3, 0, 0, 0, 1], 9), ([18, 1, 3, 0, 1, 0, 0, 0], 8))
_GRAY = np.array([9798, 19235, 3735]) / 32768  # OpenCV's weights


class _Loop(Emitter):
    """Within its body, a constant must wait for the pivot, which puts it into the loop's frame."""

    pivot: str | None = None

    def constant(self, label: str, value: Any, dtype: Any = np.int32) -> str:
        name = super().constant(label, value, dtype)
        self.part.node[-1].input.extend([f"^{self.pivot}"] if self.pivot else [])
        return name

    def enter(self, x: str, T: Type, constant: bool = False) -> str:
        return self("Enter", x, T=T, frame_name=self.scope, is_constant=constant, parallel_iterations=4)


def decode_images(scope: str, files: str, description: Description) -> Emitter:
    """The last node holds the pixels."""
    emit = _Loop(scope)
    (channels, height, width) = description.input_shape
    empty = (np.zeros(shape) for shape in ((0, height, width, channels), (0, 2, 2)))
    starts = [emit.constant("first", 0), *(emit.constant("empty", value, np.float32) for value in empty)]
    types = (INT, FLOAT, FLOAT)
    count = emit.enter(emit.sizes(files, 0, STRING), INT, True)
    batch = emit.enter(files, STRING, True)
    merges = []
    for start, T in zip(starts, types, strict=True):
        entered = emit.enter(start, T)
        merges.append((emit("Merge", entered, entered, T=T, N=2), emit.part.node[-1]))
    going_on = emit("LoopCond", emit("Less", merges[0][0], count, T=INT), T=None)
    switches = [emit("Switch", name, going_on, T=T) for (name, _), T in zip(merges, types, strict=True)]
    number, images, placements = (emit("Identity", f"{name}:1", T=T) for name, T in zip(switches, types, strict=True))
    emit.pivot = number

    pixels, placement = _fitted(emit, _upright(emit, emit.gather(batch, number, T=STRING)), description)
    nexts = (
        emit("AddV2", number, 1, T=INT),
        emit.concat([images, emit.reshape(pixels, [1, height, width, channels])], 0),
        emit.concat([placements, placement], 0),
    )
    for (_, merge), value, T in zip(merges, nexts, types, strict=True):
        merge.input[1] = emit("NextIteration", value, T=T)
    emit.pivot = None
    # The loop's results would otherwise be taken to keep the batch of 0 that they start with.
    for switch, shape in ((switches[2], (2, 2)), (switches[1], (height, width, channels))):
        free = emit("PlaceholderWithDefault", emit("Exit", switch), T=None, dtype=FLOAT, shape=Shape([None, *shape]))
        emit("Identity", free)
        if switch == switches[2]:
            emit.name_last(PLACEMENTS)
    return emit


def in_image(emit: Emitter, boxes_yxyx: str, description: Description) -> str:
    """From fractions of the network's input to fractions of each original image."""
    offsets, sizes = (
        emit("Tile", emit.gather(PLACEMENTS, [row], 1), emit.constant("twice", [1, 1, 2])) for row in range(2)
    )
    pixels = emit("Mul", boxes_yxyx, [description.height, description.width] * 2)
    return emit("RealDiv", emit("Sub", pixels, offsets), sizes)


def _upright(emit: Emitter, file: str) -> str:
    """TensorFlow's decoder, which also takes PNG, ignores the EXIF orientation. So find that tag by its bytes."""
    image = emit("DecodeJpeg", file, T=None, channels=3, dct_method="INTEGER_ACCURATE")
    start = emit("DecodeRaw", emit("Substr", file, 0, _EXIF_BYTES, T=INT), T=None, out_type=BYTE)
    start = emit("Pad", emit.cast(start, BYTE, INT), [[0, _EXIF_BYTES + 10]], T=INT)
    places = emit.reshape(emit.count_to(emit.constant("places", _EXIF_BYTES)), [-1, 1], INT)
    windows = emit.gather(start, emit("AddV2", places, np.arange(10), T=INT), T=INT)
    found = []
    for tag, place in _ORIENTATION_TAGS:
        differences = emit(
            "Sum", emit("Abs", emit("Sub", emit.gather(windows, np.arange(8), 1, INT), tag, T=INT), T=INT), 1, T=INT
        )
        values = emit(
            "Mul",
            emit.cast(emit("Equal", differences, 0, T=INT), BOOL, INT),
            emit.gather(windows, place, 1, INT),
            T=INT,
        )
        found.append(values)
    values = emit("Maximum", *found, T=INT)
    first = emit(
        "ArgMax",
        emit("Mul", emit("Minimum", values, 1, T=INT), np.arange(_EXIF_BYTES, 0, -1), T=INT),
        0,
        T=INT,
        output_type=INT,
    )
    orientation = emit("Minimum", emit.gather(values, first, T=INT), 9, T=INT)
    turns = [TURNS.get(number, (0, 0, 0)) for number in range(10)]  # any value beyond 8 means nothing, like 9
    axes = emit.gather(
        emit.constant("axes", [(1, 0, 2) if turn[0] else (0, 1, 2) for turn in turns]), orientation, T=INT
    )
    steps = emit.gather(
        emit.constant("steps", [(1 - 2 * rows, 1 - 2 * columns, 1) for _, rows, columns in turns]), orientation, T=INT
    )
    return emit.strided_slice(emit("Transpose", image, axes, T=BYTE), [0] * 3, [0] * 3, steps, 7, BYTE)


def _fitted(emit: Emitter, image: str, description: Description) -> tuple[str, str]:
    """As `detection.resize.fit`. One formula serves all the modes: sample a window of the resized image."""
    network = [description.height, description.width]
    size = emit.sizes(image, [0, 1], BYTE)
    inner = emit.constant("inner", network)
    if description.resize != "stretch":
        other_side = emit.gather(size, [1, 0], T=INT)
        scaled = emit("Maximum", emit("FloorDiv", emit("Mul", size, network[::-1], T=INT), other_side, T=INT), 1, T=INT)
        inner = emit("Minimum" if description.resize == "letterbox" else "Maximum", scaled, inner, T=INT)
    spare = emit("Sub", network, inner, T=INT)
    offsets = emit("TruncateDiv", spare, 2, T=INT)
    inside = None
    for axis in range(2):
        old, new, offset = (emit.gather(vector, axis, T=INT) for vector in (size, inner, offsets))
        indices = emit("Sub", np.arange(network[axis]), offset, T=INT)
        image, valid = _resampled(emit, image, axis, indices, old, new, description.channels == 1)
        inside = valid if inside is None else emit("Mul", inside, valid)
    pixels = emit("AddV2", emit("Mul", image, inside), emit("Mul", emit("Sub", 1, inside), 127.5))
    placement = emit.concat([emit("Mul", emit.cast(spare, INT), 0.5), emit.cast(inner, INT)], 0)
    return pixels, emit.reshape(placement, [1, 2, 2])


def _resampled(emit: Emitter, image: str, axis: int, indices: str, old: str, new: str, gray: bool) -> tuple[str, str]:
    """Darknet's `resize_image` along one axis, and 1 where the sample lies within the image."""

    def along(vector: str) -> str:
        return emit.reshape(vector, [-1, 1, 1][: 3 - axis])

    def taken(places: str) -> str:
        if axis == 1:
            return emit.gather(image, places, 1)
        rows = emit.cast(emit.gather(image, places, 0, BYTE), BYTE)
        return (
            emit(
                "Floor",
                emit("AddV2", emit("Sum", emit("Mul", rows, _GRAY), emit.constant("axis", 2), keep_dims=True), 0.5),
            )
            if gray
            else rows
        )

    last_old, last_new = (emit("Sub", side, 1, T=INT) for side in (old, new))
    kept = emit("Minimum", emit("Maximum", indices, 0, T=INT), last_new, T=INT)
    # The step's last bit decides whether the last row is black, and TensorFlow's optimizer turns a division by a
    # constant into a product. In doubles, both round to the same float.
    ends = (emit.cast(end, INT, DOUBLE) for end in (last_old, emit("Maximum", last_new, 1, T=INT)))
    step = emit.cast(emit("RealDiv", *ends, T=DOUBLE), DOUBLE)
    is_last = emit.cast(emit("Equal", kept, last_new, T=INT), BOOL)
    not_last = emit("Sub", 1, is_last)
    positions = emit("Mul", emit.cast(kept, INT), step)
    if axis == 1:  # the last column is copied
        positions = emit("AddV2", emit("Mul", positions, not_last), emit("Mul", emit.cast(last_old, INT), is_last))
    cells = emit("Floor", positions)
    share = emit("Sub", positions, cells)
    before = emit("Minimum", emit.cast(cells, FLOAT, INT), last_old, T=INT)
    after = emit("Minimum", emit("AddV2", before, 1, T=INT), last_old, T=INT)
    # The last row has no lower term, as in Darknet.
    terms = (
        emit("Mul", taken(before), along(emit("Sub", 1, share))),
        emit("Mul", taken(after), along(emit("Mul", share, not_last))),
    )
    return emit("AddV2", *terms), along(emit.cast(emit("Equal", kept, indices, T=INT), BOOL))

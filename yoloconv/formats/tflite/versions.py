"""The oldest TFLite that loads a file, by the table in TensorFlow's runtime_version.cc."""

from collections.abc import Iterable

VERSION_ENTRY = "min_runtime_version"
# The other ops that we write, in the versions that we write, were all in 1.14.
_OLDEST = (1, 14, 0)
_LATER = {
    ("CAST", 3): (2, 8, 0),
    ("CONV_2D", 6): (2, 9, 0),
    ("DEQUANTIZE", 3): (1, 15, 0),
    ("MUL", 3): (1, 15, 0),
    ("RELU", 2): (2, 1, 0),
    ("RESIZE_NEAREST_NEIGHBOR", 3): (2, 3, 0),
}
_CORAL = (2, 5, 0)
_CAUSES = {"CAST": "mish, swish or a like activation in int8", "CONV_2D": "grouped convolutions"}


def oldest_runtime(ops: Iterable[tuple[str, int]]) -> str:
    """For these pairs of op and version."""
    return ".".join(map(str, max([_OLDEST, *(_LATER.get(op, _OLDEST) for op in ops)])))


def too_new_for_coral(ops: Iterable[tuple[str, int]]) -> str | None:
    """A sentence for the user, if the ops need more than the TFLite that Coral's libraries are built on."""
    late = [op for op in ops if _LATER.get(op, _OLDEST) > _CORAL]
    if not late:
        return None
    causes = " and ".join(f"{_CAUSES[name]} ({name} version {version})" for name, version in late)
    return f"this model needs TFLite {oldest_runtime(late)} or later, for its {causes}. Coral's TFLite 2.5 refuses it."

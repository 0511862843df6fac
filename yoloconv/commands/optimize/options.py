"""The options of `optimize`."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from yoloconv.choices import OPTIMIZE_TOLERANCE
from yoloconv.errors import UsageError
from yoloconv.files import StrPath
from yoloconv.options.declarations import Flag, Options, Scope
from yoloconv.options.values import parse_assignment, parse_named_file, parse_named_shape


@dataclass(frozen=True)
class OptimizeOptions(Options):
    model: Annotated[StrPath, Flag("a frozen graph from any tool (.pb or .pbtxt)", names="IN", scope=Scope.ANY)]
    output: Annotated[StrPath, Flag("the .pb to write", "OUT", "-o --output", scope=Scope.ANY)]
    _: KW_ONLY
    outputs: Annotated[
        Sequence[str],
        Flag("the nodes to keep (default: all that nothing reads)", "NAME", form="commas", scope=Scope.ANY),
    ] = ()
    inputs: Annotated[
        Sequence[str], Flag("inner nodes to turn into inputs", "NAME", form="commas", scope=Scope.ANY)
    ] = ()
    values: Annotated[
        Mapping[str, object] | None,
        Flag(
            "fix an input, as in training=false; may be repeated",
            "NAME=VALUE",
            "--set",
            parse=parse_assignment,
            form="mapping",
            scope=Scope.ANY,
        ),
    ] = None
    input_shapes: Annotated[
        Mapping[str, Sequence[int | None]] | None,
        Flag(
            "restore an input's shape; ? is a free size",
            "[NAME=]1,224,224,3",
            "--input-shape",
            parse=parse_named_shape,
            form="mapping",
            scope=Scope.ANY,
        ),
    ] = None
    samples: Annotated[
        Mapping[str, StrPath] | None,
        Flag(
            "the input to test on: a .npy, or any file for a string input (default: made up)",
            "[NAME=]FILE",
            "--sample",
            parse=parse_named_file,
            form="mapping",
            scope=Scope.ANY,
        ),
    ] = None
    verify: Annotated[bool, Flag("write the result without running either graph", scope=Scope.ANY)] = True
    tolerance: Annotated[
        float, Flag("how far the two graphs may differ (default %(default)s)", "T", scope=Scope.ANY)
    ] = OPTIMIZE_TOLERANCE

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.tolerance < 1:
            raise UsageError(f"the tolerance is {self.tolerance}.", "Use a small fraction, such as 1e-4.")

"""The options of the small commands."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from yoloconv.choices import OPTIMIZE_TOLERANCE, LanguageName
from yoloconv.errors import UsageError
from yoloconv.files import Paths, StrPath
from yoloconv.options.declaring import Flag, Options
from yoloconv.options.reading import BUNDLED, ReadingOptions
from yoloconv.options.values import Size, Threshold, parse_assignment, parse_named_file, parse_named_shape, parse_size
from yoloconv.progress import Progress


@dataclass(frozen=True)
class InspectOptions(ReadingOptions):
    file: Annotated[
        StrPath,
        Flag("a .pb, .pbtxt, SavedModel, .tflite, .onnx, .keras, .cfg or .weights, or a bundled name", names="FILE"),
    ]
    _: KW_ONLY
    nodes: Annotated[
        str | None,
        Flag(
            "list the nodes, or those whose name or op contains PATTERN (* and ? are wildcards)",
            "PATTERN",
            form="optional",
        ),
    ] = None
    size: Annotated[Size | None, Flag("for a cfg: the input size (default: its own)", "416|WxH", parse=parse_size)] = (
        None
    )


@dataclass(frozen=True)
class OptimizeOptions(Options):
    model: Annotated[StrPath, Flag("a frozen graph from any tool (.pb or .pbtxt)", names="IN")]
    output: Annotated[StrPath, Flag("the .pb to write", "OUT", "-o --output")]
    _: KW_ONLY
    outputs: Annotated[
        Sequence[str], Flag("the nodes to keep (default: all that nothing reads)", "NAME", form="commas")
    ] = ()
    inputs: Annotated[Sequence[str], Flag("inner nodes to turn into inputs", "NAME", form="commas")] = ()
    values: Annotated[
        Mapping[str, object] | None,
        Flag(
            "fix an input, as in training=false; may be repeated",
            "NAME=VALUE",
            "--set",
            parse=parse_assignment,
            form="mapping",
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
        ),
    ] = None
    verify: Annotated[bool, Flag("write the result without running either graph")] = True
    tolerance: Annotated[float, Flag("how far the two graphs may differ (default %(default)s)", "T")] = (
        OPTIMIZE_TOLERANCE
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.tolerance < 1:
            raise UsageError(f"the tolerance is {self.tolerance}. Use a small fraction, such as 1e-4.")


@dataclass(frozen=True)
class ExampleOptions(Options):
    model: Annotated[StrPath, Flag("a file that `yoloconv convert` wrote", names="MODEL")]
    output: Annotated[StrPath, Flag("where the project goes", "FOLDER", "-o --output")]
    _: KW_ONLY
    language: Annotated[
        LanguageName, Flag("python (default) takes any export; cpp and web take ONNX; micro takes raw int8 TFLite")
    ] = "python"
    images: Annotated[
        Paths | None, Flag("on which the Python program is compared with `detect`", "IMAGE", form="several")
    ] = None
    threshold: Annotated[
        Threshold | None, Flag("the program's, as in 0.3 or 0.3,person=0.5 (default: the model's own)", "T")
    ] = None


@dataclass(frozen=True)
class DownloadOptions(Options):
    name: Annotated[str, Flag(BUNDLED, names="NAME")]
    _: KW_ONLY
    folder: Annotated[
        StrPath | None, Flag("default: $YOLOCONV_CACHE, or the user's cache folder", "FOLDER", "-o --output")
    ] = None
    mirror: Annotated[
        str | None, Flag("a folder to fetch from in place of the public ones (or set $YOLOCONV_MIRROR)", "URL")
    ] = None
    progress: Progress | None = None

"""The options of `inspect`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from yoloconv.files import StrPath
from yoloconv.options.declarations import Flag, Scope
from yoloconv.options.values import Size, parse_size
from yoloconv.options.weights import ImportOptions


@dataclass(frozen=True)
class InspectOptions(ImportOptions):
    file: Annotated[
        StrPath,
        Flag(
            "a .pb, .pbtxt, SavedModel, .tflite, .onnx, .keras, .cfg or .weights, or a bundled name",
            names="FILE",
            scope=Scope.ANY,
        ),
    ]
    _: KW_ONLY
    nodes: Annotated[
        str | None,
        Flag(
            "list the nodes, or those whose name or op contains PATTERN (* and ? are wildcards)",
            "PATTERN",
            form="optional",
            scope=Scope.NODES,
        ),
    ] = None
    size: Annotated[
        Size | None, Flag("for a cfg: the input size (default: its own)", "416|WxH", parse=parse_size, scope=Scope.CFG)
    ] = None

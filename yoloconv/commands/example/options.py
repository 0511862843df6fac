"""The options of `example`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from yoloconv.choices import LanguageName
from yoloconv.files import Paths, StrPath
from yoloconv.options.declarations import Flag, Options, Scope
from yoloconv.options.values import Threshold


@dataclass(frozen=True)
class ExampleOptions(Options):
    model: Annotated[StrPath, Flag("a file that `yoloconv convert` wrote", names="MODEL", scope=Scope.ANY)]
    output: Annotated[StrPath, Flag("where the project goes", "FOLDER", "-o --output", scope=Scope.ANY)]
    _: KW_ONLY
    language: Annotated[
        LanguageName,
        Flag("python (default) takes any export; cpp and web take ONNX; micro takes raw int8 TFLite", scope=Scope.ANY),
    ] = "python"
    images: Annotated[
        Paths | None,
        Flag(
            "on which the Python program is compared with `detect`", "IMAGE", form="several", scope=Scope.PYTHON_PROGRAM
        ),
    ] = None
    threshold: Annotated[
        Threshold | None,
        Flag("the program's, as in 0.3 or 0.3,person=0.5 (default: the model's own)", "T", scope=Scope.DETECTOR),
    ] = None

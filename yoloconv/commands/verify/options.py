"""The options of `verify`, and those that `convert` shares with it."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from yoloconv.choices import SCORE_TOLERANCE
from yoloconv.errors import UsageError
from yoloconv.files import Paths, StrPath
from yoloconv.options.declarations import Flag, Scope, refuse_options
from yoloconv.options.values import Size, parse_size
from yoloconv.options.weights import BUNDLED, ImportOptions


@dataclass(frozen=True, kw_only=True)
class CheckOptions(ImportOptions):
    random_weights: Annotated[
        bool, Flag("use seeded weights, to try an architecture before training it", group="model", scope=Scope.ANY)
    ] = False
    seed: Annotated[
        int,
        Flag("the seed of the random weights (default %(default)s)", "N", group="model", scope=Scope.RANDOM_WEIGHTS),
    ] = 0
    images: Annotated[
        Paths | None,
        Flag(
            "files, folders, globs or a data set's file to verify on (default: a built-in image)",
            "IMAGE",
            group="verification",
            form="several",
            scope=Scope.ANY,
        ),
    ] = None
    tolerance: Annotated[
        float | None,
        Flag(
            f"the limit on scores (default {SCORE_TOLERANCE}); boxes get 10 T x (1 + |value|)",
            "T",
            group="verification",
            scope=Scope.ANY,
        ),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tolerance is not None and not 0 <= self.tolerance < 1:
            raise UsageError(
                f"the tolerance is {self.tolerance}, but scores lie between 0 and 1.", "Use a value such as 1e-3."
            )
        if not self.random_weights:
            refuse_options(self, "the weights are trained ones", Scope.RANDOM_WEIGHTS)
        if self.random_weights and not 0 <= self.seed < 2**32:
            raise UsageError(f"the seed is {self.seed}.", f"Use a whole number from 0 to {2**32 - 1}.")

    @property
    def random_seed(self) -> int | None:
        return self.seed if self.random_weights else None


@dataclass(frozen=True)
class VerifyOptions(CheckOptions):
    model: Annotated[StrPath, Flag("an exported model, by yoloconv or by another tool", names="MODEL", scope=Scope.ANY)]
    cfg: Annotated[StrPath | None, Flag(f"the model's cfg: a path, or {BUNDLED}", scope=Scope.ANY)] = None
    weights: Annotated[
        StrPath | None, Flag("the model's Darknet weights, or its trainer's checkpoint", scope=Scope.ANY)
    ] = None
    _: KW_ONLY
    reference: Annotated[
        StrPath,
        Flag("what to compare with (default numpy); opencv needs OpenCV 4", "numpy|opencv|FILE.npz", scope=Scope.ANY),
    ] = "numpy"
    size: Annotated[
        Size | None,
        Flag(
            "the input size, for a graph that records none", "416|WxH", group="model", parse=parse_size, scope=Scope.ANY
        ),
    ] = None

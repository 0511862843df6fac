"""Share out the options among several models, so that weights can be run beside their export."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from yoloconv.errors import YoloconvError
from yoloconv.importing.identify import identify, open_export
from yoloconv.options.declarations import NOT_FOR_OUR_EXPORTS, Scope, given_in
from yoloconv.options.models import ModelOptions

_O = TypeVar("_O", bound=ModelOptions)
NOT_FOR_RESULTS = Scope.MODEL, Scope.FLOAT_ONNX, *NOT_FOR_OUR_EXPORTS


def options_for(model: object, models: Iterable[object], options: _O) -> _O:
    """Without those that only another of the models takes. One that none takes stays, and so is refused."""
    if not given_in(options, *NOT_FOR_OUR_EXPORTS):
        return options
    idle = given_in(options, *_lacking(model))
    for other in models:
        if not idle:
            break
        lacking = given_in(options, *_lacking(other))
        options = replace(options, **{option.name: option.default for option in idle if option not in lacking})
        idle = [option for option in idle if option in lacking]
    return options


def _lacking(model: object) -> tuple[Scope, ...]:
    """The scopes outside which the model lies, as far as its kind of file shows."""
    if not isinstance(model, str | os.PathLike):  # a `Detector` has its own options
        return NOT_FOR_OUR_EXPORTS
    found = identify(model)
    if found.kind == "export":
        with suppress(YoloconvError):  # it is reported in its turn
            if open_export(model).description:
                return NOT_FOR_OUR_EXPORTS
        return ()
    if found.container == "pytorch":
        return (Scope.FOREIGN_EXPORT,)
    return Scope.FOREIGN_EXPORT, Scope.PYTORCH

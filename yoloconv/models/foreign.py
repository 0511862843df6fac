"""Open another tool's model for `detect` and `eval`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from yoloconv.contract.description import Description, describe
from yoloconv.contract.recipe import Pairs
from yoloconv.contract.tensors import Array
from yoloconv.darknet import limits
from yoloconv.darknet.layers import Decoding, Shape
from yoloconv.darknet.names import find_names, listed_names, numbered_names
from yoloconv.engines.runner import Runner
from yoloconv.errors import ModelError, UsageError, warn
from yoloconv.foreign import darkflow
from yoloconv.foreign.adapter import Fit, run_one
from yoloconv.foreign.conventions import Convention, conventions, layout_of, size_of
from yoloconv.foreign.endings import Ending
from yoloconv.foreign.guessing import guess
from yoloconv.foreign.tables import ModelHints
from yoloconv.foreign.trials import Trials, classifier_fits, gives_every_box, hints_of, unreadable, with_objects
from yoloconv.formats.file import ModelFile
from yoloconv.importing.anchors import in_pixels, masks_for, read_anchors
from yoloconv.importing.finding import named_cfg
from yoloconv.importing.loading import import_model, read_without_weights
from yoloconv.importing.ports import PORTS, port_of_export
from yoloconv.options.models import DetectorOptions
from yoloconv.options.values import size_wh
from yoloconv.pictures.inputs import trial_pictures
from yoloconv.reference.forward import run
from yoloconv.reference.synthetic import builtin_image

_CLOSE = 0.05  # a mean relative error. Rounding to int8 stays below it, and other weights are far above.
_UNCOUNTED_CLASSES = 1000


def find_fit(file: ModelFile, runner: Runner, options: DetectorOptions) -> tuple[Fit, Description]:
    try:
        fit, description = _Opening(file, runner, options).fit()
    except ModelError as error:
        raise ModelError(f"{file.label}: {str(error).removeprefix(f'{file.label}: ')}") from None
    return fit, replace(description, sources={"model_sha256": file.checksum()})


class _Opening:
    def __init__(self, file: ModelFile, runner: Runner, options: DetectorOptions) -> None:
        self._file = file
        self._runner = runner
        self._options = options
        self._layout = layout_of(runner.input, file.format.name, file.label)
        fixed_size, self._channels = size_of(runner.input, self._layout)
        if fixed_size and size_wh(options.size) not in (None, fixed_size):
            raise UsageError("this model's input is fixed at {}x{}. Drop --size.".format(*fixed_size))
        self._size = fixed_size or size_wh(options.size)
        self._maker = port_of_export(file.format.main_file(Path(options.model)))
        self._port = PORTS[options.trained_with] if options.trained_with else self._maker
        # These two names promise our own contract, as they do in tensorflow-yolo-v3.
        self._is_promised = runner.input.name == "inputs" and runner.has("output_boxes") and self._layout == "nhwc"
        self._notes: list[str] = []

    def fit(self) -> tuple[Fit, Description]:
        options = self._options
        if options.weights is not None:
            return self._by_weights()
        if options.cfg is None:
            stated = darkflow.description_beside(Path(options.model))
        else:
            network, recipe = read_without_weights(named_cfg(options.cfg), options, self._size)
            stated = replace(describe(network, numbered_names(network.classes)), recipe=recipe)
        fit, description = self._as_stated(stated) if stated else self._alone()
        if size_input := self._runner.size_input:
            self._notes.append(f"Its input {size_input!r} is assumed to take the height and width.")
        if not fit.table.is_whole:
            self._notes.append("Its own threshold applies before yours, and lowers the mAP.")
        certain = len(self._ways(description)) == 1 or (options.input_range and options.channel_order)
        warn(
            f"{self._file.label}: is {'given' if certain else 'assumed to take'} {fit.convention}, and is assumed to "
            f"give {fit.meaning}. {' '.join([*self._notes, ''])}"
            "Give --weights to find out, or else --input-range and --channel-order."
        )
        return fit, description

    def _ways(self, description: Description) -> list[Convention]:
        options = self._options
        return conventions(
            self._runner.input,
            self._layout,
            self._channels or description.channels,
            options.input_range,
            options.channel_order,
        )

    def _pictures(self, shape: Shape) -> Iterator[Array]:
        yield builtin_image(shape)
        yield from trial_pictures(self._options.images, shape)

    def _by_weights(self) -> tuple[Fit, Description]:
        options = self._options
        imported = import_model(options.cfg, options.weights, options, size=self._size)
        description = imported.description
        hints = hints_of(description)
        ways = self._ways(description)
        results = (
            (image, run(imported.network, imported.weights, image)) for image in self._pictures(hints.input_shape)
        )
        is_whole = description.is_classifier or gives_every_box(
            self._runner, hints, ways[0], builtin_image(hints.input_shape)
        )
        image, wanted = next(results) if is_whole else with_objects(results)
        fit, distance = Trials(self._runner, hints, ways, image, description.is_classifier).closest(wanted)
        if distance >= 2 and not is_whole:
            raise ModelError("gives only the objects that it finds, and found none in the pictures that were tried.")
        doubt = "" if distance < _CLOSE else " Even so it differs from them: `yoloconv verify` says how."
        warn(f"{self._file.label}: by the weights, it takes {fit.convention} and gives {fit.meaning}.{doubt}")
        return fit, description

    def _as_stated(self, description: Description) -> tuple[Fit, Description]:
        hints = hints_of(description)
        way = self._ways(description)[0]
        if not description.is_classifier:
            return self._guess(hints, description), description
        arrays = run_one(self._runner, way, builtin_image(hints.input_shape), self._runner.outputs)
        if fits := classifier_fits(way, arrays, hints):
            return fits[0], description
        raise ModelError(f"{unreadable(arrays, hints)} Check the cfg.")

    def _alone(self) -> tuple[Fit, Description]:
        """With neither a cfg nor darkflow's .meta file."""
        options = self._options
        port = self._port
        if self._size is None and not (port or options.anchors):
            raise UsageError(f"{self._file.label}: does not record its input size. Give --cfg, or --size.")
        if self._size is None:
            self._notes.append("Its size is free, and 416 is used: --size gives another.")
        anchors = read_anchors(options.anchors)
        description = Description(*self._size or (416, 416), self._channels or 3, ())
        if min(description.input_shape) < 1 or max(description.input_shape) > limits.INPUT_SIDE:
            raise UsageError(f"--size is outside the limits of 1 to {limits.INPUT_SIDE:,} pixels a side.")
        classes = None if options.names is None else len(listed_names(find_names(options.names)))
        fit = self._guess(
            ModelHints(description.input_shape, (), classes, (anchors and len(anchors)) or None), description
        )
        needs_anchors = bool(fit.ending and fit.ending.needs_anchors)
        if needs_anchors:
            fit = replace(fit, table=replace(fit.table, heads=self._anchored(fit, anchors)))
        if fit.classes is None:
            self._notes.append("Its number of classes is unknown: --names gives it.")
        letterbox = port.letterbox if port else self._runner.size_input is not None
        maker = f", as {port.repository} does, which seems to have made it" if port else ""
        self._notes.append(f"Pictures are {'letterboxed' if letterbox else 'stretched'}{maker}: --resize changes that.")
        names = numbered_names(fit.classes or _UNCOUNTED_CLASSES)
        heads = fit.table.heads if needs_anchors else ()
        return fit, replace(description, names=names, heads=heads, resize="letterbox" if letterbox else "stretch")

    def _anchored(self, fit: Fit, anchors: Pairs | None) -> tuple[Decoding, ...]:
        heads = fit.table.heads[::-1]  # the finest first
        if anchors is None:
            raise ModelError(
                f"gives {fit.meaning}, so its boxes need the anchors. Give --cfg, or only --anchors as in the "
                "training: the largest go to the coarsest head, and the number of classes follows from the shapes."
            )
        needed = sum(head.boxes_per_cell for head in heads)
        if len(anchors) != needed:
            raise UsageError(
                f"--anchors has {len(anchors)} pairs, but {self._file.label} has {needed}. Give those of the training."
            )
        if len(heads) == 1 and np.max(anchors) <= 1.5 * max(heads[0].grid_hw):
            self._notes.append("The anchors are so small that they are taken for cells, and the head for YOLOv2's.")
            return (replace(heads[0], kind="region", anchors_wh=anchors, softmax=True),)
        anchors = in_pixels(anchors, heads, fit.input_shape.size_wh, self._port)
        masks = masks_for(heads, self._port)
        self._notes.append(
            "From the finest head on, the masks are assumed to be "
            f"{' and '.join(','.join(map(str, m)) for m in masks)}, "
            f"with scale_x_y={heads[0].scale_x_y:g} and new_coords={heads[0].new_coords:d}: --cfg gives others."
        )
        return tuple(
            replace(head, anchors_wh=tuple(anchors[n] for n in mask)) for head, mask in zip(heads, masks, strict=True)
        )[::-1]

    def _guess(self, hints: ModelHints, description: Description) -> Fit:
        ways = self._ways(description)
        if self._is_promised and not self._options.input_range:
            ways.sort(key=lambda way: way.black_white != (0, 255))
        # An integer input's own scale says what it takes.
        ways = ways[:1] if "int" in self._runner.input.dtype else ways
        return guess(self._runner, hints, ways, self._pictures(hints.input_shape), self._is_expected)

    def _is_expected(self, fit: Fit) -> bool:
        if self._is_promised:
            return fit.table.names == ("output_boxes",) and fit.ending == Ending(
                "decoded", "decoded", "separate", box="corners"
            )
        if not (self._maker and fit.ending):
            return False
        scores_fit = fit.ending.scores == "best" or (fit.ending.scores != "final") == self._maker.has_objectness
        return scores_fit and (
            fit.table.is_whole or (fit.ending.box, fit.ending.y_first) == ("corners", self._maker.filtered_y_first)
        )

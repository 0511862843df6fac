"""Open another tool's model for `detect` and `eval`: by what it stores, then by evidence, or else with a question."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from yoloconv.choices import ForeignRange, InputRange, ResizeMode
from yoloconv.contract.description import Description, describe
from yoloconv.contract.recipe import box_rules, recipe_of_heads, value_text
from yoloconv.contract.tensors import Array
from yoloconv.darknet import limits, pytorch_yolov4
from yoloconv.darknet.layers import Shape
from yoloconv.darknet.names import find_names, listed_names, numbered_names
from yoloconv.engines.runner import Runner
from yoloconv.engines.table import engine_for_file
from yoloconv.errors import ModelError, OpenQuestionError, Question, UsageError, inform, warn
from yoloconv.foreign import darkflow, ultralytics
from yoloconv.foreign.adapter import Fit, run_one
from yoloconv.foreign.conventions import Convention, conventions, layout_of, size_of
from yoloconv.foreign.endings import Ending
from yoloconv.foreign.tables import ModelHints
from yoloconv.foreign.trials import Trials, classifier_fits, gives_every_box, hints_of, unreadable, with_objects
from yoloconv.formats.file import ModelFile
from yoloconv.importing import questions
from yoloconv.importing.anchors import asks_to_measure, read_anchors
from yoloconv.importing.finding import named_cfg
from yoloconv.importing.imported import ImportedModel
from yoloconv.importing.loading import read_without_weights
from yoloconv.importing.ports import PORTS, port_of_export
from yoloconv.measuring.ranges import range_shown
from yoloconv.models.anchors import measured_recipe, worth_asking
from yoloconv.models.model import Model, ModelSpec
from yoloconv.models.probing import Probe, divides_by_255
from yoloconv.models.raw_heads import DECODING, with_anchors, with_decoding
from yoloconv.models.reading import read_model
from yoloconv.options.models import DetectorOptions
from yoloconv.options.values import size_wh
from yoloconv.pictures.inputs import trial_pictures
from yoloconv.reference.forward import run
from yoloconv.reference.synthetic import builtin_image
from yoloconv.sources.some import rereadable

_CLOSE = 0.05  # a mean relative error. Rounding to int8 stays below it, and other weights are far above.
_UNCOUNTED_CLASSES = 1000
_USUAL_SIZE = (416, 416)
_RANGE = replace(questions.RANGE, answers=tuple(replace(a, option="--input-range") for a in questions.RANGE.answers))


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
        self._path = Path(options.model)
        self._images = rereadable(options.images)
        self._layout = layout_of(runner.input, file.format.name, file.label)
        fixed_size, self._channels = size_of(runner.input, self._layout)
        if fixed_size and size_wh(options.size) not in (None, fixed_size):
            raise UsageError("this model's input is fixed at {}x{}. Drop --size.".format(*fixed_size))
        self._size = fixed_size or size_wh(options.size)
        self._metadata = ultralytics.metadata_of(self._path, file.format.name)
        self._maker = None if self._metadata else port_of_export(file.format.main_file(self._path))
        self._port = PORTS[options.trained_with] if options.trained_with else self._maker
        # These two names promise our own contract, as they do in tensorflow-yolo-v3.
        self._is_promised = runner.input.name == "inputs" and runner.has("output_boxes") and self._layout == "nhwc"
        self._range_ground = "the objects that it finds"
        self._is_decoding_open = False  # by a cfg that PyTorch_YOLOv4 may have trained
        self._notes: list[str] = []

    def fit(self) -> tuple[Fit, Description]:
        options = self._options
        flow = None
        if options.weights is not None:
            imported = read_model(options.cfg, options.weights, options, self._images, size=self._size)
            stated: Description | None = imported.description
            if fit := self._by_weights(imported):
                inform(f"{self._file.label}: by the weights, it takes {fit.convention} and gives {fit.meaning}.")
                return fit, imported.description
            warn(f"Run `yoloconv verify`. {self._file.label}: differs from {imported.path}.")
        elif options.cfg is not None:
            cfg = named_cfg(options.cfg)
            network, recipe = read_without_weights(cfg, options, self._size)
            self._is_decoding_open = not options.trained_with and pytorch_yolov4.shows_signs(cfg.cfg, network)
            stated = replace(describe(network, numbered_names(network.classes)), recipe=recipe)
        else:
            stated = flow = darkflow.description_beside(self._path)
        description = stated or self._bare_description()
        ways = self._ways(description, is_darkflows=flow is not None)
        fit = None
        if description.is_classifier:
            fit = self._as_classifier(description, ways)
        elif self._metadata and not stated:
            fit = self._by_metadata(self._metadata, description, ways)
        if fit is None:
            fit, description = self._by_evidence(description, ways)
        if not stated:
            description = self._completed(description, fit)
        if size_input := self._runner.size_input:
            self._notes.append(f"Its input {size_input!r} is given the height and width.")
        line = f"{self._file.label}: takes {fit.convention}, by {self._range_ground}, and gives {fit.meaning}."
        inform("\n  ".join([line, *self._notes]))
        return fit, description

    def _bare_description(self) -> Description:
        """With neither a cfg nor darkflow's .meta file."""
        size = self._size or (self._metadata.size_wh if self._metadata else _USUAL_SIZE)
        if self._size is None:
            if not (self._metadata or self._port or self._options.anchors):
                raise UsageError(f"{self._file.label}: does not record its input size. Give --cfg, or --size.")
            self._notes.append("Its size is free, and {}x{} is used: --size gives another.".format(*size))
        if min(size) < 1 or max(size) > limits.INPUT_SIDE:
            raise UsageError(f"--size is outside the limits of 1 to {limits.INPUT_SIDE:,} pixels a side.")
        names = self._metadata.names if self._metadata else ()
        if self._options.names is not None and not names:
            names = numbered_names(len(listed_names(find_names(self._options.names))))
        return Description(*size, self._channels or 3, names, resize=self._options.resize or self._own_resize())

    def _own_resize(self) -> ResizeMode:
        if self._metadata or (self._port.letterbox if self._port else self._runner.size_input):
            return "letterbox"
        return "stretch"

    def _completed(self, description: Description, fit: Fit) -> Description:
        if fit.classes is None:
            self._notes.append("Its number of classes is unknown: --names gives it.")
        how = "letterboxed" if description.resize == "letterbox" else "stretched"
        self._notes.append(f"Images are {how}: --resize changes that.")
        return replace(description, names=description.names or numbered_names(fit.classes or _UNCOUNTED_CLASSES))

    def _conventions(self, description: Description, white: ForeignRange | None) -> list[Convention]:
        channels = self._channels or description.channels
        return conventions(self._runner.input, self._layout, channels, white, self._options.channel_order)

    def _ways(self, description: Description, is_darkflows: bool) -> list[Convention]:
        """One, if the range was given or is stored. Else 0 to 1, and 0 to 255."""
        white: ForeignRange | None = 1
        if self._options.input_range:
            white, self._range_ground = self._options.input_range, "--input-range"
        elif "int" in self._runner.input.dtype:
            white, self._range_ground = None, "its integer input"
        elif self._metadata or is_darkflows:
            self._range_ground = "its metadata"
        elif self._is_promised:
            white, self._range_ground = 255, "the names of its nodes"
        elif divides_by_255(self._file):
            white, self._range_ground = 255, "its own division"
        elif self._maker:
            self._range_ground = f"the code of {self._maker.repository}"
        else:
            return [self._conventions(description, 1)[0], self._conventions(description, 255)[0]]
        return self._conventions(description, white)[:1]

    def _pictures(self, shape: Shape) -> Iterator[Array]:
        yield builtin_image(shape)
        yield from trial_pictures(self._images, shape)

    def _by_weights(self, imported: ImportedModel) -> Fit | None:
        description = imported.description
        hints = hints_of(description)
        ways = self._conventions(description, self._options.input_range)
        results = (
            (image, run(imported.network, imported.weights, image)) for image in self._pictures(hints.input_shape)
        )
        is_whole = description.is_classifier or gives_every_box(
            self._runner, hints, ways[0], builtin_image(hints.input_shape)
        )
        image, wanted = next(results) if is_whole else with_objects(results)
        fit, distance = Trials(self._runner, hints, ways, image, description.is_classifier).closest(wanted)
        if distance >= 2 and not is_whole:
            raise ModelError("gives only the objects that it finds, and found none in the images that were tried.")
        return fit if distance < _CLOSE else None

    def _by_metadata(
        self, metadata: ultralytics.UltralyticsMetadata, description: Description, ways: list[Convention]
    ) -> Fit | None:
        shape = description.input_shape
        arrays = run_one(self._runner, ways[0], builtin_image(shape), self._runner.outputs)
        fit = metadata.fit(arrays, ways[0], shape, is_tflite=self._file.format.name == "tflite")
        if fit and (left_out := metadata.left_out(arrays)):
            self._notes.append(f"Only its boxes are read, and its {left_out} are left out.")
        return fit

    def _as_classifier(self, description: Description, ways: list[Convention]) -> Fit:
        hints = hints_of(description)
        arrays = run_one(self._runner, ways[0], builtin_image(hints.input_shape), self._runner.outputs)
        fits = classifier_fits(ways[0], arrays, hints)
        if not fits:
            raise ModelError(f"{unreadable(arrays, hints)} Check the cfg.")
        if len(ways) > 1:
            raise OpenQuestionError(self._file.label, [_RANGE])
        return fits[0]

    def _by_evidence(self, description: Description, ways: list[Convention]) -> tuple[Fit, Description]:
        options = self._options
        shape = description.input_shape
        anchors = read_anchors(options.anchors)
        hints = ModelHints(shape, description.heads, len(description.names) or None, len(anchors or ()) or None)
        fit, is_range_known = self._reading(hints, ways)
        open_questions = [] if is_range_known else [_RANGE]
        if not fit.table.is_whole:
            self._notes.append("It drops some boxes itself, which can lower the mAP.")
        wants_measuring = asks_to_measure(options.anchors)
        if wants_measuring and not fit.needs_anchors:
            raise UsageError(f"{self._file.label}: decodes its boxes itself, so it needs no anchors. Drop --anchors.")
        anchors_question = None
        if fit.needs_anchors and not description.heads:
            if anchors:
                fit = with_anchors(fit, anchors, self._port)
            elif not wants_measuring:
                anchors_question = questions.on_the_anchors(None)
            if decoded := with_decoding(fit, self._port, self._file):
                fit = decoded
            else:
                open_questions.append(DECODING)
            heads = fit.table.heads
            self._notes.append(
                f"Its heads are decoded as {value_text('decoding', box_rules(heads))}: --cfg changes that."
            )
            names = description.names or numbered_names(heads[0].classes)
            recipe = recipe_of_heads(heads, "given" if anchors else "assumed", "--anchors" if anchors else "its cells")
            description = replace(description, names=names, heads=heads, recipe=recipe)
        elif fit.needs_anchors and self._is_decoding_open:
            open_questions.append(replace(DECODING, answers=DECODING.answers[1:]))
        if open_questions:
            open_questions += filter(None, [anchors_question])
            raise OpenQuestionError(self._file.label, worth_asking(open_questions, self._images, description))
        if wants_measuring or anchors_question:
            fit, description = self._measured(fit, description, anchors_question)
        return fit, description

    def _reading(self, hints: ModelHints, ways: list[Convention]) -> tuple[Fit, bool]:
        """Also whether the range is known."""
        readings: dict[InputRange, tuple[Probe, Fit]] = {}
        errors = []
        whites: tuple[InputRange, ...] = (1, 255)
        for white, way in zip(whites, ways, strict=False):
            probe = Probe(self._runner, way, hints)
            try:
                readings[white] = probe, probe.reading(self._pictures(hints.input_shape), self._is_stated)
            except ModelError as error:
                errors.append(error)
        if not readings:
            raise errors[0]
        if len(ways) == 1:
            return readings[1][1], True
        finders = {white: partial(probe.find, fit) for white, (probe, fit) in readings.items()}
        shown = range_shown(finders, trial_pictures(self._images, hints.input_shape))
        _, fit = readings[shown or min(readings)]
        return fit, shown is not None

    def _measured(self, fit: Fit, description: Description, question: Question | None) -> tuple[Fit, Description]:
        options = self._options
        description = replace(description, resize=options.resize or description.resize)
        spec = ModelSpec(self._file, description, engine_for_file(self._file, options.engine), fit=fit)
        recipe = description.recipe or recipe_of_heads(description.heads, "stored", "its metadata")
        model = Model(spec, self._runner, options.threads)
        recipe = measured_recipe(model, recipe, self._images, options.progress, question)
        heads = [replace(head, anchors_wh=own) for head, own in zip(fit.table.heads, recipe.head_anchors, strict=True)]
        return fit.with_heads(heads), replace(description, heads=tuple(heads), recipe=recipe)

    def _is_stated(self, fit: Fit) -> bool:
        if self._is_promised:
            corners = Ending("decoded", "decoded", "separate", box="corners")
            return fit.table.names == ("output_boxes",) and fit.ending == corners
        if not (self._maker and fit.ending):
            return False
        scores_fit = fit.ending.scores == "best" or (fit.ending.scores != "final") == self._maker.has_objectness
        return scores_fit and (
            fit.table.is_whole or (fit.ending.box, fit.ending.y_first) == ("corners", self._maker.filtered_y_first)
        )

"""Open another tool's export for `detect` and `eval`, in the four steps of `_opened`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np

from yoloconv.choices import ForeignRange
from yoloconv.contract.description import Description, describe
from yoloconv.contract.recipe import Pairs, Recipe, box_rules, recipe_of_heads, value_text
from yoloconv.darknet import limits, pytorch_yolov4
from yoloconv.darknet.layers import Shape
from yoloconv.darknet.names import names_in, numbered_names
from yoloconv.engines.runner import Runner
from yoloconv.engines.table import engine_for_file
from yoloconv.errors import ModelError, Question, UsageError, inform
from yoloconv.foreign import darkflow
from yoloconv.foreign.adapter import Adapter, best_of, run_one
from yoloconv.foreign.adapter_search import squared
from yoloconv.foreign.conventions import PLAIN_RANGES, RANGES, Convention, ranges_for
from yoloconv.foreign.input_range import Finder, finds_objects, range_shown
from yoloconv.foreign.output_layouts import RAW
from yoloconv.foreign.output_tables import ModelHints
from yoloconv.foreign.probe import Probe
from yoloconv.foreign.trials import Trials, classifier_adapters, gives_every_box, hints_of, unreadable, with_objects
from yoloconv.formats.file import ModelFile
from yoloconv.images.image_set import ImageSet
from yoloconv.importing.companion_files import named_cfg
from yoloconv.importing.imported_model import ImportedModel
from yoloconv.importing.loader import read_without_weights
from yoloconv.importing.readers.graph_convolutions import divides_by_255
from yoloconv.importing.recipe import questions
from yoloconv.importing.recipe.given_anchors import asks_to_measure, in_pixels, masks_for, read_anchors
from yoloconv.importing.recipe.ports import Port, has_marks
from yoloconv.models.foreign_file import ForeignFile, StatedRange
from yoloconv.models.model import Model, ModelSpec
from yoloconv.models.questions import settle
from yoloconv.models.weights import read_model
from yoloconv.options.declarations import Scope, refuse_options
from yoloconv.options.models import DetectorOptions
from yoloconv.reference.forward import run
from yoloconv.reference.synthetic import builtin_image
from yoloconv.tensors import Array

_CLOSE = 0.05  # a mean relative error. Rounding to int8 stays below it, and other weights are far above.
_UNCOUNTED_CLASSES = 1000
_FEW_IMAGES = 4
_FITTED = {"stretch": "stretched", "letterbox": "letterboxed", "crop": "cropped", "top-left": "placed as YOLOX does"}
_USUAL_SIZE = (416, 416)
_RANGE = replace(questions.RANGE, answers=tuple(replace(a, option="--input-range") for a in questions.RANGE.answers))
_LATER_ACTIVATIONS = {"sigmoid", "logistic", "softplus", "mish", "hardswish", "hard_swish"}  # SiLU has the first
_YOLOV5_HEAD = (b"model.", b".m.0.weight")  # in the names of its tensors, and of YOLOv7's


def open_foreign(file: ModelFile, runner: Runner, options: DetectorOptions) -> tuple[Adapter, Description]:
    try:
        adapter, description = _opened(ForeignFile.examine(file, runner, options), ImageSet.of(options.images))
    except ModelError as error:
        raise ModelError(
            error.problem if error.problem.startswith(file.label) else f"{file.label}: {error.problem}", error.help
        ) from None
    return adapter, replace(description, sources={"model_sha256": file.checksum()})


def _opened(foreign: ForeignFile, images: ImageSet) -> tuple[Adapter, Description]:
    options = foreign.options
    # 1. The weights settle everything, if they are its own.
    if options.weights is not None:
        imported = read_model(options.cfg, options.weights, options, images, size=foreign.size_wh)
        if adapter := _adapter_by_weights(foreign, imported, images):
            inform(f"{foreign.label}: by the weights, it takes {adapter.convention} and gives {adapter.meaning}.")
            return adapter, imported.description
        raise ModelError(
            f"it differs from {imported.path}, so those weights cannot show how it is fed.",
            "Give its own weights, or drop --weights. `yoloconv verify` says why they differ.",
        )
    refuse_options(options, foreign.label, Scope.PYTORCH, Scope.GRAPH_WEIGHTS, Scope.COLOUR_WEIGHTS)

    # 2. Its size, classes and heads, as far as any file gives them.
    network = _network_of(foreign)
    # 3. How it takes pixels, and what its outputs mean.
    stated_range = foreign.stated_range(network.description.channels, network.is_darkflows)
    draft = _draft_of(foreign, network, stated_range, images)
    if stated_range and stated_range.is_by_names and _sees_only_otherwise(draft, images):
        stated_range = None
        draft = _draft_of(foreign, network, None, images)
    # 4. What is still open is measured, or asked.
    measures_anchors = asks_to_measure(options.anchors)
    if not draft.adapter.needs_anchors:
        refuse_options(options, foreign.label, Scope.ANCHORS)
    draft = settle(draft, images, measures_anchors, options.progress)
    draft = _fed_as_yolox(draft)
    range_ground = stated_range.ground if stated_range else "the objects that it finds"
    inform(_summary(draft, range_ground))
    names = draft.description.names or numbered_names(draft.adapter.classes or _UNCOUNTED_CLASSES)
    return draft.adapter, replace(draft.description, names=names)


def _trial_inputs(images: ImageSet, shape: Shape) -> Iterator[Array]:
    yield builtin_image(shape)
    yield from images.trial_inputs(shape)


def _adapter_by_weights(foreign: ForeignFile, imported: ImportedModel, images: ImageSet) -> Adapter | None:
    description = imported.description
    shape = description.input_shape
    hints = hints_of(description)
    conventions = foreign.conventions(description.channels, foreign.given_normalization(description.channels))
    results = ((image, run(imported.network, imported.weights, image)) for image in _trial_inputs(images, shape))
    is_whole = description.is_classifier or gives_every_box(foreign.runner, hints, conventions[0], builtin_image(shape))
    image, wanted = next(results) if is_whole else with_objects(results)
    adapter, distance = Trials(foreign.runner, hints, conventions, image, description.is_classifier).closest(wanted)
    if distance >= 2 and not is_whole:
        raise ModelError(
            "it gives only the objects that it finds, and found none in the images that were tried.",
            "Give images that show its objects.",
        )
    return adapter if distance < _CLOSE else None


@dataclass(frozen=True)
class _Network:
    """What is known of the network inside the file."""

    description: Description
    is_stated: bool = True  # by a cfg or darkflow's .meta file
    is_darkflows: bool = False
    is_decoding_open: bool = False  # by a cfg that PyTorch_YOLOv4 may have trained


def _network_of(foreign: ForeignFile) -> _Network:
    options = foreign.options
    if options.cfg is not None:
        cfg = named_cfg(options.cfg)
        network, recipe = read_without_weights(cfg, options, foreign.size_wh)
        description = replace(describe(network, numbered_names(network.classes)), recipe=recipe)
        is_open = not options.trained_with and pytorch_yolov4.shows_signs(cfg.cfg, network)
        return _Network(description, is_decoding_open=is_open)
    if beside := darkflow.description_beside(Path(options.model)):
        return _Network(beside, is_darkflows=True)
    return _Network(_bare_description(foreign), is_stated=False)


def _bare_description(foreign: ForeignFile) -> Description:
    options = foreign.options
    metadata = foreign.metadata
    if not (foreign.size_wh or metadata or foreign.port or options.anchors):
        raise UsageError(f"{foreign.label} does not record its input size.", "Give --cfg, or --size.")
    size = foreign.size_wh or (metadata.size_wh if metadata else _USUAL_SIZE)
    if min(size) < 1 or max(size) > limits.INPUT_SIDE:
        raise UsageError(
            f"--size is outside the limits of 1 to {limits.INPUT_SIDE:,} pixels a side.", "Use another size."
        )
    names = metadata.names if metadata else ()
    if options.names is not None and not names:
        names = numbered_names(len(names_in(options.names)))
    return Description(*size, foreign.channels or 3, names, resize=options.resize or foreign.resize)


@dataclass(frozen=True)
class _ForeignDraft:
    foreign: ForeignFile
    network: _Network
    adapter: Adapter
    description: Description
    questions: tuple[Question, ...] = ()
    notes: tuple[str, ...] = ()
    probed: Sequence[Adapter] = ()  # under each range that was tried

    @property
    def label(self) -> str:
        return self.foreign.label

    def with_feeding_shown_by(self, images: ImageSet) -> "_ForeignDraft":
        if not self.probed:
            return self
        adapters = _for_every_range(self.probed)
        finders = {name: _finder(self.foreign.runner, adapter) for name, adapter in adapters.items()}
        inputs = images.trial_inputs(self.description.input_shape)
        shown = range_shown(finders, inputs, PLAIN_RANGES, self.foreign.likely_range)
        return self if shown is None else _with_heads(self.foreign, self.network, adapters[shown])

    def opened(self) -> Model:
        file = self.foreign.file
        options = self.foreign.options
        spec = ModelSpec(file, self._to_measure, engine_for_file(file, options.engine), adapter=self.adapter)
        return Model(spec, self.foreign.runner, options.threads)

    def with_anchors_of(self, recipe: Recipe) -> Self:
        pairs = zip(self.adapter.table.heads, recipe.head_anchors, strict=True)
        heads = tuple(replace(head, anchors_wh=anchors) for head, anchors in pairs)
        description = replace(self._to_measure, heads=heads, recipe=recipe)
        return replace(self, adapter=self.adapter.with_heads(heads), description=description, questions=())

    @property
    def _to_measure(self) -> Description:
        own = self.description
        recipe = own.recipe or recipe_of_heads(own.heads, "stored", "its metadata")
        return replace(own, resize=self.foreign.options.resize or own.resize, recipe=recipe)


def _for_every_range(probed: Sequence[Adapter]) -> dict[ForeignRange, Adapter]:
    """The outputs mean the same under a range that was not tried."""
    own = {adapter.convention.normalization: adapter for adapter in probed}
    first = probed[0]
    adapters = {}
    for name in ranges_for(first.convention.channels):
        convention = replace(first.convention, normalization=RANGES[name])
        adapters[name] = own.get(RANGES[name]) or replace(first, convention=convention)
    return adapters


def _finder(runner: Runner, adapter: Adapter) -> Finder:
    return lambda image: best_of(adapter.read(run_one(runner, adapter.convention, image, adapter.table.names)))


def _sees_only_otherwise(draft: _ForeignDraft, images: ImageSet) -> bool:
    """Whether it finds objects under another range, and none under its present one."""
    if not draft.probed:
        return False
    runner = draft.foreign.runner
    inputs = list(islice(images.trial_inputs(draft.description.input_shape), _FEW_IMAGES))
    if finds_objects(_finder(runner, draft.adapter), inputs):
        return False
    adapters = _for_every_range([draft.adapter])
    return any(finds_objects(_finder(runner, adapters[name]), inputs) for name in PLAIN_RANGES)


def _fed_as_yolox(draft: _ForeignDraft) -> _ForeignDraft:
    """Only YOLOX has one box for each cell, an objectness, and pixels that nothing scales down. It takes BGR."""
    adapter = draft.adapter
    options = draft.foreign.options
    heads = adapter.table.heads
    has_its_rows = len(heads) > 1 and heads[0].boxes_per_cell == 1 and not adapter.needs_anchors
    has_objectness = adapter.output_layout and adapter.output_layout.scores == "separate"
    if draft.network.is_stated or not (has_its_rows and has_objectness):
        return draft
    if adapter.convention.normalization != RANGES[255] or draft.foreign.metadata or divides_by_255(draft.foreign.steps):
        return draft
    convention = replace(adapter.convention, order=options.channel_order or "bgr")
    description = replace(draft.description, resize=options.resize or "top-left")
    return replace(draft, adapter=replace(adapter, convention=convention), description=description)


def _draft_of(
    foreign: ForeignFile, network: _Network, stated_range: StatedRange | None, images: ImageSet
) -> _ForeignDraft:
    """Until an open range is settled, it is taken to be the first under which the outputs can be read."""
    description = network.description
    ranges = [stated_range.value] if stated_range else [RANGES[name] for name in PLAIN_RANGES]
    conventions = [foreign.conventions(description.channels, each)[0] for each in ranges]
    open_range = () if stated_range else (_RANGE,)
    if description.is_classifier:
        adapter = _classifier_adapter(foreign, description, conventions[0])
        return _ForeignDraft(foreign, network, adapter, description, open_range)
    if not network.is_stated and (draft := _draft_by_metadata(foreign, network, conventions[0])):
        return draft
    probed = _adapters_by_values(foreign, description, conventions, images)
    draft = _with_heads(foreign, network, probed[0])
    return replace(draft, questions=(*open_range, *draft.questions), probed=probed)


def _classifier_adapter(foreign: ForeignFile, description: Description, convention: Convention) -> Adapter:
    hints = hints_of(description)
    arrays = run_one(foreign.runner, convention, builtin_image(hints.input_shape), foreign.runner.outputs)
    adapters = classifier_adapters(convention, arrays, hints)
    if not adapters:
        raise ModelError(unreadable(arrays, hints), "Check the cfg.")
    return adapters[0]


def _draft_by_metadata(foreign: ForeignFile, network: _Network, convention: Convention) -> _ForeignDraft | None:
    if foreign.metadata is None:
        return None
    shape = network.description.input_shape
    arrays = run_one(foreign.runner, convention, builtin_image(shape), foreign.runner.outputs)
    adapter = foreign.metadata.adapter_for(arrays, convention, shape, is_tflite=foreign.file.format.name == "tflite")
    if adapter is None:
        return None
    left_out = foreign.metadata.left_out(arrays)
    notes = (f"Only its boxes are read, and its {left_out} are left out.",) if left_out else ()
    return _ForeignDraft(foreign, network, adapter, network.description, notes=notes)


def _adapters_by_values(
    foreign: ForeignFile,
    description: Description,
    conventions: Sequence[Convention],
    images: ImageSet,
) -> list[Adapter]:
    """For each convention under which its outputs can be read."""
    shape = description.input_shape
    anchors = read_anchors(foreign.options.anchors) or ()
    hints = ModelHints(shape, description.heads, len(description.names) or None, len(anchors) or None)
    found = []
    errors = []
    for convention in conventions:
        probe = Probe(foreign.runner, convention, hints)
        try:
            found.append(probe.best_adapter(_trial_inputs(images, shape), foreign.is_stated))
        except ModelError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    return found


def _with_heads(foreign: ForeignFile, network: _Network, adapter: Adapter) -> _ForeignDraft:
    """Raw heads need anchors and a decoding, from a cfg or else from the options."""
    description = network.description
    if not adapter.needs_anchors:
        notes = () if adapter.table.is_whole else ("It drops some boxes itself, which can lower the mAP.",)
        return _ForeignDraft(foreign, network, adapter, description, notes=notes)
    open_questions = []
    if description.heads:
        if network.is_decoding_open:
            open_questions.append(replace(questions.DECODING, answers=questions.DECODING.answers[1:]))
        return _ForeignDraft(foreign, network, adapter, description, tuple(open_questions))
    anchors = read_anchors(foreign.options.anchors)
    if anchors:
        adapter = with_anchors(adapter, anchors, foreign.port)
    if decoded := with_decoding(adapter, foreign.decoding_port, foreign.file):
        adapter = decoded
    else:
        open_questions.append(questions.DECODING)
    if not (anchors or asks_to_measure(foreign.options.anchors)):
        open_questions.append(questions.on_the_anchors(None))
    heads = adapter.table.heads
    recipe = recipe_of_heads(heads, "given", "--anchors") if anchors else recipe_of_heads(heads, "assumed", "its cells")
    names = description.names or numbered_names(heads[0].classes)
    description = replace(description, names=names, heads=heads, recipe=recipe)
    note = f"Its heads are decoded as {value_text('decoding', box_rules(heads))}: --cfg changes that."
    return _ForeignDraft(foreign, network, adapter, description, tuple(open_questions), (note,))


def _summary(draft: _ForeignDraft, range_ground: str) -> str:
    foreign = draft.foreign
    description = draft.description
    is_stated = draft.network.is_stated
    lines = [f"{foreign.label} takes {draft.adapter.convention}, by {range_ground}, and gives {draft.adapter.meaning}."]
    if not (is_stated or foreign.size_wh):
        lines.append(f"Its size is free, and {description.width}x{description.height} is used: --size gives another.")
    lines += draft.notes
    if not is_stated:
        if draft.adapter.classes is None:
            lines.append("Its number of classes is unknown: --names gives it.")
        lines.append(f"Images are {_FITTED[description.resize]}: --resize changes that.")
    if size_input := foreign.runner.size_input:
        lines.append(f"Its input {size_input!r} is given the height and width.")
    return "\n  ".join(lines)


def with_anchors(adapter: Adapter, anchors: Pairs, port: Port | None) -> Adapter:
    """Give the heads these anchors, the smallest to the finest head."""
    heads = adapter.table.heads
    needed = sum(head.boxes_per_cell for head in heads)
    if len(anchors) != needed:
        raise UsageError(
            f"--anchors has {len(anchors)} pairs, but the model has {needed}.", "Give those of the training."
        )
    if len(heads) == 1 and np.max(anchors) <= 1.5 * max(heads[0].grid_hw):  # they are in cells, as only YOLOv2's are
        return adapter.with_heads([replace(heads[0], kind="region", anchors_wh=anchors, softmax=True)])
    anchors = in_pixels(anchors, heads, adapter.input_shape.size_wh, port)
    by_head = [tuple(anchors[number] for number in mask) for mask in masks_for(heads, port)]
    return adapter.with_heads(replace(head, anchors_wh=own) for head, own in zip(heads, by_head, strict=True))


def with_decoding(adapter: Adapter, port: Port | None, file: ModelFile) -> Adapter | None:
    """The adapter with its heads' decoding: YOLOv3's, or None if the file shows signs of a later model."""
    if adapter.output_layout != RAW or adapter.table.heads[0].kind != "yolo":
        return adapter
    if port:
        return adapter.with_heads(map(squared, adapter.table.heads)) if port.decoding == "squared" else adapter
    assert isinstance(file.content, Path)
    ops = {op.lower() for op in file.format.summarize(file.content, False).ops}
    if ops & _LATER_ACTIVATIONS or has_marks(file.format.main_file(file.content), _YOLOV5_HEAD):
        return None
    return adapter

"""The `optimize` job."""

from dataclasses import dataclass
from pathlib import Path

from yoloconv.commands.optimize.options import OptimizeOptions
from yoloconv.errors import ModelError, UsageError, VerificationError, inform
from yoloconv.files import refuse_overwriting
from yoloconv.formats.format import ModelFormat
from yoloconv.formats.summary import by_count
from yoloconv.formats.tensorflow.format import FrozenGraph, TextGraph
from yoloconv.importing.identify import identify
from yoloconv.options.keywords import takes
from yoloconv.scratch import staged
from yoloconv.tensors import TensorInfo
from yoloconv.words import brief


@dataclass(frozen=True)
class Optimization:
    """What `optimize` did. `max_error` is None if the result was not verified."""

    path: Path
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    ops_before: dict[str, int]
    ops_after: dict[str, int]
    folded_batch_norms: int
    left_alone: tuple[str, ...]  # a sentence for each thing that could not be proven safe
    max_error: float | None

    def __repr__(self) -> str:
        return brief(self, "path", "folded_batch_norms", "max_error")


@takes(OptimizeOptions)
def optimize(options: OptimizeOptions) -> Optimization:
    """Strip a frozen graph for inference and fold its constants and batch norms.

    `outputs` are found automatically unless named. `inputs` cuts the graph at inner nodes. `values`
    fixes inputs such as a training switch, `input_shapes` restores lost shapes, and `samples` gives
    files to test on. If the two graphs disagree, nothing is written and `VerificationError` is raised.
    """
    path = Path(options.model)
    target = Path(options.output)
    values = options.values
    sample_paths = {name: Path(path) for name, path in (options.samples or {}).items()}
    found = identify(path).known()
    format = found.format
    if not isinstance(format, FrozenGraph | TextGraph):
        raise ModelError(
            f"{path} is a {found.title}, and only a frozen graph (.pb) can be optimized.",
            "Give a frozen graph. yoloconv's own exports need no optimizing.",
        )
    if target.suffix.lower() != ".pb":
        raise UsageError(f"{target}: the result is a binary frozen graph.", "Give it the suffix .pb.")
    refuse_overwriting(target, [path, *sample_paths.values()])

    from yoloconv.commands.optimize import agreement, interface
    from yoloconv.commands.optimize.passes.cleanup import training_switches
    from yoloconv.commands.optimize.passes.fusion import unfolded_batch_norms
    from yoloconv.commands.optimize.passes.pipeline import run_passes
    from yoloconv.formats.tensorflow import inference, reader, repair, structure

    original = reader.read_graph_def(path, as_text=isinstance(format, TextGraph))
    nodes = structure.nodes_of(original)
    ops_before = by_count(node.op for node in original.node)
    outputs, inputs = (
        [names] if isinstance(names, str) else list(names) for names in (options.outputs, options.inputs)
    )
    for option, names in (("--outputs", outputs), ("--inputs", inputs), ("--set", list(values or ()))):
        interface.check_names(nodes, option, names)
    outputs = outputs or structure.find_outputs(nodes)
    if not outputs:
        raise UsageError(f"{path} has no node that looks like an output.", "Name them with --outputs.")
    if repaired := repair.repair_updates(original):
        inform(
            f"{path}: {repaired} nodes still update variables that were frozen, so no TensorFlow can load it. They "
            "are made plain ops, and the result is checked against that repaired graph."
        )
    try:
        before = interface.settled(original, outputs, inputs, values or {}, options.input_shapes or {})
        graph = run_passes(before, outputs)
        after = graph.to_graph_def()
        types = inference.Types(after)
        results = tuple(port for name in graph.outputs for port in types.ports(name))
        error = None
        if options.verify:
            feeds = agreement.make_feeds(before, sample_paths)
            fetched = [port.name for port in results]
            old = agreement.run_graph(before, feeds, fetched, "the original graph")
            new = agreement.run_graph(after, feeds, fetched, "the optimized graph")
            error, worst = max(zip(map(agreement.difference, old, new), fetched, strict=True), default=(0.0, ""))
            if not error <= options.tolerance:
                raise VerificationError(
                    f"{target} was not written: the output {worst!r} differs from the original's by {error:.1e} "
                    f"(limit {options.tolerance:g}).",
                    "If it has dropout or another random op, fix its switch with --set NAME=VALUE.",
                )
    except ModelError as cause:
        raise ModelError(f"{path}: {cause.problem}", cause.help) from None
    with staged(target) as scratch:
        scratch.write_bytes(after.SerializeToString(deterministic=True))

    switches = [
        f"{name} still chooses between branches. Fix it with --set {name}=false." for name in training_switches(graph)
    ]
    unknown = [f"{op} is an op that this TensorFlow does not know." for op in types.unknown_ops]
    return Optimization(
        target,
        tuple(types.ports(name)[0] for name in structure.find_inputs(graph.nodes, outputs)),
        results,
        ops_before,
        by_count(node.op for node in after.node),
        graph.folded_batch_norms,
        (*switches, *unknown, *unfolded_batch_norms(graph)),
        error,
    )


def foldable_batch_norms(path: Path, format: ModelFormat) -> int:
    """How many `optimize` would fold with no options."""
    if not isinstance(format, FrozenGraph | TextGraph):
        return 0
    from yoloconv.commands.optimize.passes.pipeline import run_passes
    from yoloconv.formats.tensorflow import reader, repair, structure

    graph_def = reader.read_graph_def(path, as_text=isinstance(format, TextGraph))
    outputs = structure.find_outputs(structure.nodes_of(graph_def))
    repair.repair_updates(graph_def)
    try:
        return run_passes(graph_def, outputs).folded_batch_norms
    except ModelError:
        return 0

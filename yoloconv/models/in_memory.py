"""An imported model, converted in memory for its engine."""

from dataclasses import replace

from yoloconv.choices import EngineName
from yoloconv.engines.table import ENGINES
from yoloconv.formats.file import ModelFile
from yoloconv.formats.table import FORMATS
from yoloconv.graph.interface import with_input
from yoloconv.graph.lower import lower
from yoloconv.importing.imported_model import ImportedModel
from yoloconv.models.model import ModelSpec

_LARGE_BYTES = 2**27


def converted(imported: ImportedModel, name: EngineName) -> ModelSpec:
    """It ends at the raw heads, so that only the few boxes that pass the threshold are ever decoded."""
    engine = ENGINES[name]
    own = imported.description
    ends = replace(own, layout=engine.layout, outputs="raw" if own.heads else own.outputs)
    graph = with_input(lower(imported.network, imported.weights, ends))
    if engine.winograd and not engine.sees_gpu():
        from yoloconv.formats.onnx import winograd

        if winograd.gains_here():
            graph = winograd.where_it_pays(graph)
    file = replace(ModelFile.of(graph, FORMATS[engine.converts_to]), label=str(imported.path))
    size_bytes = 4 * imported.network.parameters
    if engine.winograd and size_bytes > _LARGE_BYTES:
        file = file.on_disk()
    return ModelSpec(file, own, name, size_bytes, network=imported.network)

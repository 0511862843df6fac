"""The Keras format: a zip archive, to which the description is added as one more entry."""

from __future__ import annotations

import json
import re
import tempfile
import zipfile
from pathlib import Path

from yoloconv import signatures
from yoloconv.contract.description import DESCRIPTION_KEY, Description
from yoloconv.errors import ModelError, first_line
from yoloconv.formats import snippets
from yoloconv.formats.format import Abilities, ExportFormat
from yoloconv.formats.summary import Summary
from yoloconv.graph.ops import Graph
from yoloconv.scratch import temporary_folder

_ENTRY = f"{DESCRIPTION_KEY}.json"  # Keras drops it on saving, which is right: its checksums no longer hold then


class Keras(ExportFormat):
    name = "keras"
    title = "Keras model"
    label = "Keras"
    suffix = ".keras"
    abilities = Abilities(outputs=("boxes", "raw"), free_size=False, slashes_in_names=False)

    def recognises(self, start: bytes) -> bool:
        return signatures.is_keras(start)

    def read_description(self, path: Path) -> Description | None:
        try:
            with zipfile.ZipFile(path) as archive:
                return Description.from_json(archive.read(_ENTRY), path) if _ENTRY in archive.namelist() else None
        except zipfile.BadZipFile as cause:
            raise ModelError(f"{path} is damaged or cut off ({first_line(cause)}).", "Copy it again.") from None

    def summarize(self, path: Path, list_nodes: bool) -> Summary:
        from yoloconv.formats.keras.reader import summarize

        return summarize(path, list_nodes)

    def to_bytes(self, graph: Graph) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.keras")
            self.write(graph, path)
            return path.read_bytes()

    def write(self, graph: Graph, path: Path) -> None:
        from yoloconv.formats.keras.writer import to_model

        with temporary_folder() as folder:
            to_model(graph).save(folder / "model.keras")
            with zipfile.ZipFile(folder / "model.keras") as saved, zipfile.ZipFile(path, "w") as archive:
                for name in saved.namelist():
                    archive.writestr(zipfile.ZipInfo(name), _repeatable(name, saved.read(name)))
                archive.writestr(zipfile.ZipInfo(_ENTRY), graph.description.to_json())

    def python_lines(self, path: Path, summary: Summary) -> list[str]:
        values = ", ".join(value for _, value in snippets.examples(summary))
        return [
            "import keras",
            f"model = keras.saving.load_model({str(path)!r})",
            f"outputs = model({values if len(summary.inputs) == 1 else f'[{values}]'})",
        ]


def _repeatable(name: str, data: bytes) -> bytes:
    """Keras stores the time, and addresses in memory. Without them, the same model gives the same bytes."""
    if name == "metadata.json":
        return json.dumps({key: value for key, value in json.loads(data).items() if key != "date_saved"}).encode()
    if name != "config.json":
        return data
    numbers: dict[bytes, int] = {}
    return re.sub(
        rb'(?<="shared_object_id": )\d+', lambda address: b"%d" % numbers.setdefault(address[0], len(numbers) + 1), data
    )

"""Start, resume and finish a run in its folder."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from yoloconv.choices import ResultFormat
from yoloconv.detection.results.earlier import CHECKSUMS_FILE, recorded_formats, unrecorded, upgraded_settings
from yoloconv.detection.results.folder import Folder
from yoloconv.detection.results.journal import Entry, Journal, Record, file_time
from yoloconv.detection.results.writers import WRITERS, Results
from yoloconv.errors import ImageError, UsageError, warn
from yoloconv.files import stamp_of
from yoloconv.images.items import Source
from yoloconv.parallel import uninterrupted
from yoloconv.result_names import (
    CROPS_FOLDER,
    DATASET_FOLDER,
    JOURNAL_FILE,
    PICTURES_FOLDER,
    RUN_FILE,
    annotated_name,
    crop_name,
    flat_stem,
    name_key,
    unique_name,
)

FORMAT_VERSION = 1
_WORDS = {
    **dict.fromkeys(("sources", "file_sha256", "other_files_sha256"), "model"),
    "suppression": "built-in suppression",
    "best_class_only": "whether the model gives only each box's best class",
    **dict.fromkeys(("pixels", "reading"), "how the model is fed and read"),
    "tile_input": "tiles",
    "bf16": "precision",
    "class_thresholds": "threshold",
    "recipe": "how the model was read, such as its anchors",
}


class Run:
    """`settings` is all that decides the results. It holds the class `names`, and whether there are `pictures`."""

    def __init__(
        self, folder: Folder, sources: Sequence[Source], settings: dict[str, Any], formats: Sequence[ResultFormat]
    ) -> None:
        self.journal = Journal(folder.path / JOURNAL_FILE)
        self._folder = folder
        self._sources = sources
        self._formats = list(formats)
        self._settings = json.loads(json.dumps(settings))  # as it will be read back
        self._may_hold_edits = False  # the journal, of a resumed run

    def start(self, resume: bool, overwrite: bool) -> list[Source]:
        """The sources that are still to do. Nothing changes before the last reason to refuse has been ruled out."""
        folder = self._folder
        earlier = read_run_file(folder.path)
        if earlier and earlier["format_version"] > FORMAT_VERSION:
            raise UsageError(f"{folder.path} was written by a later yoloconv.", "Upgrade it, or choose another -o.")
        done: dict[str, Entry] = {}
        if resume and self.journal.path.exists():
            done = self._continue(earlier)
        else:
            with uninterrupted():
                self._make_room(earlier, overwrite)
        stored = {"format_version": FORMAT_VERSION, "settings": self._settings, "formats": self._formats}
        scratch = folder.scratch()
        scratch.write_text(json.dumps(stored), encoding="ascii")
        os.replace(scratch, folder.path / RUN_FILE)
        folder.record(RUN_FILE)
        self.journal.path.touch()
        return list(_still_to_do(self._sources, done))

    def _make_room(self, earlier: dict[str, Any] | None, overwrite: bool) -> None:
        """Move the earlier run's results away. Only those that the user has not touched are ever deleted."""
        folder = self._folder
        if earlier:
            for name in _places(earlier["settings"], recorded_formats(earlier, folder.path)):
                if overwrite:
                    folder.delete_untouched(name)
                folder.shelve(name)
        folder.forget()
        for name in _places(self._settings, self._formats):
            path = folder.path / name
            if not path.is_dir() or any(path.iterdir()):  # an empty folder may be a link to a larger disk
                folder.shelve(name)

    def _continue(self, earlier: dict[str, Any] | None) -> dict[str, Entry]:
        """Keep the sources that are done, and return them."""
        entries = self._resumable(earlier)
        assert earlier
        self._formats += [name for name in recorded_formats(earlier, self._folder.path) if name not in self._formats]
        wanted = {source.real_path for source in self._sources}
        changed = {path for path, entry in entries.items() if path in wanted and _has_changed(path, entry)}
        if changed:
            stale = [record for record in self.journal if record["real_path"] in changed]
            for name in self._files_of(stale):
                self._folder.shelve(name)
        done = {path: entry for path, entry in entries.items() if entry.finished and path not in changed}
        self._may_hold_edits = not self._folder.is_untouched(JOURNAL_FILE)
        if self._may_hold_edits and self.journal.would_lose(done.values()):
            self._folder.shelve_copy(JOURNAL_FILE)
            self._may_hold_edits = False
        self.journal.keep(done.values(), self._folder.scratch())
        return done

    def close(self) -> None:
        """However the run ends, its journal is recorded as it was left."""
        if not self._may_hold_edits:
            with suppress(OSError):  # then it counts as the user's
                self._folder.record(JOURNAL_FILE)

    def finish(self) -> None:
        """Put what was retried in its place, and write the other formats."""
        entries = self.journal.entries()
        places = {source.real_path: n for n, source in enumerate(self._sources)}
        ordered = [entries[path] for path in sorted(entries, key=lambda path: places.get(path, -1))]
        if any(entry.is_live for entry in ordered):  # its lines stay as they came, less one that a full disk cut
            os.truncate(self.journal.path, max(entry.end for entry in ordered))
        else:
            self.journal.keep(ordered, self._folder.scratch())
        for format in self._formats:
            only_found = format == "dataset" and self._settings["skip_empty"]
            records = (record for record in self.journal if record["detections"]) if only_found else self.journal
            for name, chunks in WRITERS[format].files(Results(records, self._settings["names"], self._folder.path)):
                self._folder.write(name, chunks)

    def _files_of(self, records: Sequence[Record]) -> Iterator[str]:
        """The names of all the files that may have been made from these records."""
        names = tuple(self._settings["names"])
        for record in records:
            stem = flat_stem(record["output_name"], record.get("frame"))
            if self._settings["pictures"]:
                yield annotated_name(record["output_name"], "frame" in record)
            if self._settings["dataset"]:
                yield from (f"{DATASET_FOLDER}/images/{stem}{suffix}" for suffix in (".jpg", ".jpeg", ".png"))
            if self._settings["crops"]:
                for number, found in enumerate(record["detections"], 1):
                    yield crop_name(stem, number, found["class_id"], names)
        for format in self._formats:
            yield from (name for name, _ in WRITERS[format].files(Results(records, names, self._folder.path)))

    def _resumable(self, earlier: dict[str, Any] | None) -> dict[str, Entry]:
        path = self._folder.path
        if earlier is None:
            raise UsageError(f"{path}: the run cannot resume without a readable {RUN_FILE}.", "Run without --resume.")
        recorded = upgraded_settings(earlier["settings"], self._settings)
        changed = [key for key, value in self._settings.items() if recorded[key] != value]
        if changed:
            listed = ", ".join(dict.fromkeys(_WORDS.get(key, key) for key in changed))
            raise UsageError(
                f"{path}: the run cannot resume, because the earlier run differed in: {listed}.",
                "Use the same model and options, or another folder.",
            )
        for doubt in unrecorded(earlier["settings"], self._settings):
            warn(f"{path} does not record {doubt}.", "Check that the model is the same.")
        entries = self.journal.entries()
        if any(entry.is_live for entry in entries.values()):
            raise UsageError(
                f"{path}: the run cannot resume, because it holds a live source's results.", "Choose another -o."
            )
        new = {Path(source.real_path).name: source for source in self._sources if source.real_path not in entries}
        for real_path in entries:
            twin = new.get(Path(real_path).name)
            if twin and not os.path.lexists(real_path):
                raise UsageError(
                    f"{path}: the run cannot resume, because {real_path} is gone and {twin.path} looks like the same "
                    "file, which would be listed twice.",
                    "Move the sources back, or run without --resume.",
                )
        return entries


def _places(settings: dict[str, Any], formats: Iterable[ResultFormat]) -> Iterator[str]:
    """The files and folders of a run. With its journal first and its run file last, half a move mixes nothing."""
    yield JOURNAL_FILE
    if settings.get("pictures"):
        yield PICTURES_FOLDER
    if settings.get("crops"):
        yield CROPS_FOLDER
    yield from (WRITERS[format].place for format in formats)
    yield CHECKSUMS_FILE
    yield RUN_FILE


def read_run_file(folder: Path) -> dict[str, Any] | None:
    try:
        stored: dict[str, Any] = json.loads((folder / RUN_FILE).read_bytes())
        return stored if isinstance(stored["format_version"], int) and isinstance(stored["settings"], dict) else None
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None


def _has_changed(real_path: str, entry: Entry) -> bool:
    try:
        now = stamp_of(Path(real_path), ImageError)
    except ImageError:
        return False
    return entry.file_bytes not in (None, now.size_bytes) or entry.file_time not in (None, file_time(now))


def _still_to_do(sources: Sequence[Source], done: dict[str, Entry]) -> Iterator[Source]:
    """A source that is new to a resumed run must not take the output name of a finished one."""
    finished = {name_key(entry.output_name) for entry in done.values()}
    taken = finished | {name_key(source.name) for source in sources} if done else set()
    for source in sources:
        if source.real_path not in done:
            clashes = name_key(source.name) in finished
            yield replace(source, name=unique_name(PurePosixPath(source.name), taken)) if clashes else source

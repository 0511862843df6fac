"""Start, resume and finish a run in its folder."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from yoloconv.choices import ResultFormat
from yoloconv.errors import UsageError, warn
from yoloconv.layout import (
    CROPS_FOLDER,
    DATASET_FOLDER,
    JOURNAL_FILE,
    PICTURES_FOLDER,
    RUN_FILE,
    crop_name,
    flat_stem,
    name_key,
    picture_name,
    unique_name,
)
from yoloconv.results.earlier import adopt_files, clear_old_scratch, unrecorded, upgraded_settings
from yoloconv.results.folder import Folder
from yoloconv.results.journal import Entry, Journal
from yoloconv.results.writers import WRITERS
from yoloconv.sources.items import Source

FORMAT_VERSION = 1
_MADE_FROM_PIXELS = f"{CROPS_FOLDER}/", f"{DATASET_FOLDER}/images/"
_WORDS = {
    **dict.fromkeys(("sources", "file_sha256", "other_files_sha256"), "model"),
    "suppression": "built-in suppression",
    "best_class_only": "whether the model gives only each box's best class",
    **dict.fromkeys(("pixels", "reading"), "how the model is fed and read"),
    "tile_input": "tiles",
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

    def start(self, resume: bool) -> list[Source]:
        """The sources that are still to do. Nothing changes before the last reason to refuse has been ruled out."""
        folder = self._folder
        earlier = _read_run_file(self._folder.path)
        if earlier and earlier["format_version"] > FORMAT_VERSION:
            raise UsageError(f"{folder.path}: was written by a later yoloconv. Upgrade it, or choose another -o.")
        resume = resume and self.journal.path.exists()
        done = self._done(earlier) if resume else {}

        folder.clear_scratch()
        clear_old_scratch(folder.path)
        if self.journal.holds_live_results():
            earlier = None
            place = folder.shelve(RUN_FILE, JOURNAL_FILE)
            warn(f"{folder.path}: held a live source's results, which cannot be made again. They are now in {place}.")
        if earlier and not folder.has_record:
            earlier["formats"] = adopt_files(folder, self.journal, earlier["settings"])
        if earlier and resume:  # the earlier result files would be out of date, so they are written again
            self._formats += [
                name for name in earlier.get("formats", ()) if name in WRITERS and name not in self._formats
            ]
        # Pictures go only at the end: if this run fails, it is better to have the old ones than none.
        kept = (f"{PICTURES_FOLDER}/", *_MADE_FROM_PIXELS) if resume else (f"{PICTURES_FOLDER}/",)
        folder.remove(lambda name: not name.startswith(kept))
        if resume:
            self.journal.keep(done.values(), folder.scratch())
        elif earlier and not self.journal.path.is_symlink() and not self.journal.path.is_dir():
            self.journal.path.unlink(missing_ok=True)  # first: new settings must never be found beside old results
        else:
            folder.set_aside(JOURNAL_FILE)
        if not earlier:
            folder.set_aside(RUN_FILE)
        stored = {"format_version": FORMAT_VERSION, "settings": self._settings, "formats": self._formats}
        scratch = folder.scratch()
        scratch.write_text(json.dumps(stored), encoding="ascii")
        os.replace(scratch, folder.path / RUN_FILE)
        self.journal.path.touch()
        return list(_still_to_do(self._sources, done))

    def finish(self) -> None:
        """Put what was retried in its place, drop the pictures of earlier runs, and write the other formats."""
        entries = self.journal.entries()
        places = {source.real_path: n for n, source in enumerate(self._sources)}
        ordered = [entries[path] for path in sorted(entries, key=lambda path: places.get(path, -1))]
        if any(entry.is_live for entry in ordered):  # its lines stay as they came, less one that a full disk cut
            os.truncate(self.journal.path, max(entry.end for entry in ordered))
        else:
            self.journal.keep(ordered, self._folder.scratch())
        shown = {picture_name(entry.output_name, entry.is_video) for entry in ordered if self._settings["pictures"]}
        if any(self._settings[key] for key in ("crops", "dataset", "skip_empty")):
            shown = set(self._picture_names())
        self._folder.remove(lambda name: name not in shown)
        for format in self._formats:
            only_found = format == "dataset" and self._settings["skip_empty"]
            records = (record for record in self.journal if record["detections"]) if only_found else self.journal
            for name, chunks in WRITERS[format](records, self._settings["names"]):
                self._folder.write(name, chunks)

    def _picture_names(self) -> Iterator[str]:
        """Of all the pictures that the journal accounts for."""
        for record in self.journal:
            found = record["detections"]
            stem = flat_stem(record["output_name"], record.get("frame"))
            is_skipped = self._settings["skip_empty"] and not found
            if self._settings["pictures"] and ("frame" in record or not is_skipped):
                yield picture_name(record["output_name"], "frame" in record)
            if self._settings["dataset"] and not is_skipped:
                yield from (f"{DATASET_FOLDER}/images/{stem}{suffix}" for suffix in (".jpg", ".jpeg", ".png"))
            yield from (crop_name(stem, number, each["name"]) for number, each in enumerate(found, 1))

    def _done(self, earlier: dict[str, Any] | None) -> dict[str, Entry]:
        path = self._folder.path
        if earlier is None:
            raise UsageError(f"{path}: cannot resume without a readable {RUN_FILE}. Run without --resume.")
        recorded = upgraded_settings(earlier["settings"], self._settings)
        changed = [key for key, value in self._settings.items() if recorded[key] != value]
        if changed:
            listed = ", ".join(dict.fromkeys(_WORDS.get(key, key) for key in changed))
            raise UsageError(
                f"{path}: cannot resume, because the earlier run differed in: {listed}. "
                "Use the same model and options, or another folder."
            )
        for doubt in unrecorded(earlier["settings"], self._settings):
            warn(f"{path}: does not record {doubt}.")
        entries = self.journal.entries()
        if any(entry.is_live for entry in entries.values()):
            raise UsageError(f"{path}: cannot resume, because it holds a live source's results. Choose another -o.")
        new = {Path(source.real_path).name: source for source in self._sources if source.real_path not in entries}
        for real_path in entries:
            twin = new.get(Path(real_path).name)
            if twin and not os.path.lexists(real_path):
                raise UsageError(
                    f"{path}: cannot resume, because {real_path} is gone and {twin.path} looks like the same file, "
                    "which would be listed twice. Move the sources back, or run without --resume."
                )
        wanted = {source.real_path for source in self._sources}
        return {
            real_path: entry
            for real_path, entry in entries.items()
            if entry.finished and not (real_path in wanted and _has_changed(real_path, entry))
        }


def _read_run_file(folder: Path) -> dict[str, Any] | None:
    try:
        stored: dict[str, Any] = json.loads((folder / RUN_FILE).read_bytes())
        return stored if isinstance(stored["format_version"], int) and isinstance(stored["settings"], dict) else None
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None


def _has_changed(real_path: str, entry: Entry) -> bool:
    try:
        return entry.file_bytes not in (None, Path(real_path).stat().st_size)
    except OSError:
        return False


def _still_to_do(sources: Sequence[Source], done: dict[str, Entry]) -> Iterator[Source]:
    """A source that is new to a resumed run must not take the output name of a finished one."""
    finished = {name_key(entry.output_name) for entry in done.values()}
    taken = finished | {name_key(source.name) for source in sources} if done else set()
    for source in sources:
        if source.real_path not in done:
            clashes = name_key(source.name) in finished
            yield replace(source, name=unique_name(PurePosixPath(source.name), taken)) if clashes else source

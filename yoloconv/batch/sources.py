"""Expand what the user names (files, folders, globs and list files) into pictures and videos."""

import glob
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from yoloconv.darknet.names import find_written
from yoloconv.detection.images import IMAGE_SUFFIXES
from yoloconv.errors import UsageError, warn
from yoloconv.files import Paths, StrPath, as_paths, read_lines

VIDEO_SUFFIXES = frozenset((".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv"))
RUN_FILE = "yoloconv-run.json"  # marks a folder of results
_LIST_SUFFIXES = (".txt", ".list")
_LIST_BYTES = 2**30


@dataclass(frozen=True, slots=True)
class Source:
    path: str  # as the user wrote it
    real_path: str
    name: str  # a relative path, unique in the run, for the files made from it

    @property
    def is_video(self) -> bool:
        return Path(self.path).suffix.lower() in VIDEO_SUFFIXES


def find_sources(sources: Paths, output_folder: Path | None = None, *, videos: bool = True) -> list[Source]:
    """Each file once, in a fixed order, and none from the output folder."""
    suffixes = IMAGE_SUFFIXES | VIDEO_SUFFIXES if videos else IMAGE_SUFFIXES
    output = output_folder.resolve() if output_folder else None
    found: dict[str, Path] = {}
    roots = set()
    for given in as_paths(sources):
        usable = False
        for root, path, named in _expand(given, suffixes, output):
            real = os.path.realpath(path)
            if output and Path(real).is_relative_to(output):
                if named:
                    raise UsageError(f"{path}: lies in the output folder {output_folder}. Choose another -o.")
                continue
            usable = True
            found.setdefault(real, path)
            roots.add(os.path.abspath(root))  # noqa: PTH100 (resolving links would change the names)
        if not usable:
            raise UsageError(f"{given}: has no pictures{' or videos' if videos else ''}. Check the path.")
    if not found:
        raise UsageError("no pictures were given. Name a file, a folder, a glob or a list file.")
    return list(_named(found, roots))


def find_images(sources: Paths | None) -> list[Path]:
    return [] if sources is None else [Path(source.path) for source in find_sources(sources, videos=False)]


def name_key(name: StrPath) -> str:
    """Equal for two names whose result files would collide, even on a case-blind file system."""
    return str(Path(name).with_suffix("")).casefold()


def _expand(given: Path, suffixes: frozenset[str], output: Path | None) -> Iterator[tuple[Path, Path, bool]]:
    """The folder that names are relative to, each file, and whether the user named it outright."""
    if given.is_dir():
        if output and given.resolve().is_relative_to(output):
            raise UsageError(f"{given}: is the output folder or lies in it. Choose another -o.")
        yield from ((given, path, False) for path in _walk(given, suffixes, output))
    elif given.suffix.lower() in _LIST_SUFFIXES and given.exists():
        for line in read_lines(given, UsageError, _LIST_BYTES):
            if (written := line.strip().strip('"')) and not written.startswith("#"):
                path = find_written(written, given) or Path(written)  # a missing file is reported in its turn
                yield path.parent, path, True
    elif given.exists():
        yield given.parent, given, True
    elif matches := sorted(glob.glob(str(given), recursive=True)):  # noqa: PTH207 (the pattern may be absolute)
        for match in map(Path, matches):
            if match.is_dir():
                yield from ((match, path, False) for path in _walk(match, suffixes, output))
            elif match.suffix.lower() in suffixes:
                yield match.parent, match, False
    else:
        raise UsageError(f"{given}: no such file or folder, and no file matches it as a pattern. Check the path.")


def _walk(top: Path, suffixes: frozenset[str], output: Path | None) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        warn(f"{error.filename}: skipped ({error.strerror}).")

    visited = {output}
    for name, folders, files in os.walk(top, onerror=unreadable, followlinks=True):
        folder = Path(name)
        if (real := folder.resolve()) in visited or (RUN_FILE in files and folder != top):
            folders.clear()
            continue
        visited.add(real)
        # Hidden entries are thumbnails, checkpoints and macOS's "._" companions.
        folders[:] = sorted(entry for entry in folders if not entry.startswith(".") and entry != "__MACOSX")
        for file in sorted(files):
            if not file.startswith(".") and Path(file).suffix.lower() in suffixes:
                yield folder / file


def _named(found: dict[str, Path], roots: set[str]) -> Iterator[Source]:
    """Names keep the folders below the sources' common one. Stems are unique too, for the label files."""
    try:
        common = os.path.commonpath(list(roots))
    except ValueError:  # several drives
        common = None
    taken: set[str] = set()
    for real, path in found.items():
        absolute = Path(os.path.abspath(path))  # noqa: PTH100
        name = wanted = absolute.relative_to(common or absolute.anchor)
        count = 1
        while (key := name_key(name)) in taken:
            count += 1
            name = wanted.with_stem(f"{wanted.stem}-{count}")
        taken.add(key)
        yield Source(str(path), real, name.as_posix())

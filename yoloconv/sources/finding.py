"""Expand what the user names (files, folders, globs, lists, .data files, URLs and cameras) into sources."""

import glob
import hashlib
import math
import mimetypes
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from yoloconv.darknet.names import file_named_in
from yoloconv.darknet.written_paths import find_written
from yoloconv.errors import UsageError, inform, warn
from yoloconv.files import Paths, as_paths, read_lines
from yoloconv.layout import PICTURE_FOLDERS, RUN_FILE, unique_name
from yoloconv.options.values import Sources
from yoloconv.passwords import keys_in, without_passwords
from yoloconv.pictures.reading import IMAGE_SUFFIXES
from yoloconv.progress import Progress, counted
from yoloconv.sources.addresses import as_address, file_name_for, is_url
from yoloconv.sources.items import Source

VIDEO_SUFFIXES = frozenset(
    (
        *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".asf", ".flv", ".ogv", ".mxf"),
        *(".mts", ".m2ts", ".ts", ".3gp", ".3g2", ".vob", ".h264", ".264", ".h265", ".hevc", ".mjpeg", ".mjpg"),
    )
)
_CAMERA_SUFFIXES = (".arw", ".cr2", ".cr3", ".dav", ".dng", ".exr", ".jxl", ".nef", ".orf", ".raf", ".raw", ".rw2")
_LIST_SUFFIXES = (".txt", ".list")
_LIST_BYTES = 2**30
_CALIBRATION_IMAGES = 128  # of a training list, which may name a hundred thousand


def find_sources(
    sources: Sources, output_folder: Path | None = None, *, videos: bool = True, progress: Progress | None = None
) -> list[Source]:
    """Each file once, in a fixed order, and none from the output folder."""
    search = _Search(videos, output_folder, progress)
    for given in [sources] if isinstance(sources, str | int | os.PathLike) else sources:
        if address := as_address(given):
            search.add_address(address)
        else:
            search.add(Path(str(given) if isinstance(given, int) else given))
    if not search.found:
        raise UsageError("no images were given. Name a file, a folder, a glob or a list file.")
    if search.passed_over:
        warn(
            "Convert these files if you want them. They look like images or video, and were left out: "
            f"{search.passed_over_text}."
        )
    if search.repeats:
        count = len(search.repeats)
        example = search.repeats[0]
        inform(f"A file that is already listed is used once, such as {example} ({count} in all).")
    return list(counted(_named(search.found, search.roots), progress, "naming", len(search.found)))


def find_images(sources: Paths | None) -> list[Path]:
    return [] if sources is None else [Path(source.path) for source in find_sources(sources, videos=False)]


def find_calibration_images(sources: Paths | None) -> list[Path]:
    """A .data file gives some of its training images, so that its validation images stay unseen."""
    found = []
    for given in as_paths(sources or ()):
        if given.suffix.lower() != ".data":
            found.append(given)
            continue
        training = file_named_in(given, "train", "valid")
        listed = find_images(training)
        found += listed[:: math.ceil(len(listed) / _CALIBRATION_IMAGES)]
        inform(f"{given}: calibration uses up to {_CALIBRATION_IMAGES} images, spread evenly over {training}.")
    return find_images(None if sources is None else found)


class _Search:
    def __init__(self, videos: bool, output_folder: Path | None, progress: Progress | None) -> None:
        self.found: dict[str, Path | str] = {}  # files by real path, and addresses by themselves
        self._progress = progress
        self.roots: set[Path] = set()
        self.repeats: list[Path] = []
        self.passed_over: Counter[str] = Counter()
        self._videos = videos
        self._output_folder = output_folder
        self._output = output_folder.resolve() if output_folder else None

    @property
    def passed_over_text(self) -> str:
        return ", ".join(f"{count} {suffix}" for suffix, count in self.passed_over.most_common())

    def add_address(self, address: str) -> None:
        if not self._videos:
            raise UsageError(f"{address}: is a URL or a camera, and this job takes files. Save the images first.")
        self.found.setdefault(address, address)

    def add(self, given: Path) -> None:
        own = set()
        for root, path, named in counted(self._expand(given), self._progress, "listing"):
            if isinstance(path, str):
                self.add_address(path)
                own.add(path)
                continue
            real = os.path.realpath(path)
            if self._output and real.startswith(os.path.join(self._output, "")):  # noqa: PTH118 (adds the separator)
                if named:
                    raise UsageError(f"{path}: lies in the output folder {self._output_folder}. Choose another -o.")
                continue
            if named and not self._videos and _is_video(path):
                raise UsageError(f"{path}: is a video, and this job takes images. Save its frames as images.")
            if real in own:
                self.repeats.append(path)
            own.add(real)
            self.found.setdefault(real, path)
            self.roots.add(root)
        if not own:
            others = f", only {self.passed_over_text}. Save those as JPEG" if self.passed_over else ". Check the path"
            raise UsageError(f"{given}: has no images{' or videos' if self._videos else ''}{others}.")

    def _expand(self, given: Path) -> Iterator[tuple[Path, Path | str, bool]]:
        """The folder that names are relative to, each file or URL, and whether the user named it outright."""
        suffix = given.suffix.lower()
        if given.is_dir():
            if self._output and given.resolve().is_relative_to(self._output):
                raise UsageError(f"{given}: is the output folder or lies in it. Choose another -o.")
            yield from ((given, path, False) for path in self._walk(given))
        elif suffix in (*_LIST_SUFFIXES, ".data") and given.exists():
            listing = file_named_in(given, "valid") if suffix == ".data" else given
            lines = (line.strip().strip('"') for line in read_lines(listing, UsageError, _LIST_BYTES))
            entries = [line for line in lines if line and line[0] != "#"]
            paths = iter(find_written([entry for entry in entries if not is_url(entry)], listing))
            for entry in entries:  # a missing file is reported in its turn
                if is_url(entry):
                    yield listing, entry, True
                else:
                    path = next(paths)
                    yield path.parent, path, True
        elif given.exists():
            yield given.parent, given, True
        elif matches := sorted(glob.glob(str(given), recursive=True)):  # noqa: PTH207 (the pattern may be absolute)
            walked: set[Path] = set()  # a pattern with ** matches both a folder and what is in it
            for match in map(Path, matches):
                if walked.isdisjoint(match.parents) and match.is_dir():
                    walked.add(match)
                    yield from ((match, path, False) for path in self._walk(match))
                elif walked.isdisjoint(match.parents) and self._wanted(match):
                    yield match.parent, match, False
        else:
            raise UsageError(f"{given}: no such file or folder, and no file matches it as a pattern. Check the path.")

    def _walk(self, top: Path) -> Iterator[Path]:
        def unreadable(error: OSError) -> None:
            warn(f"Check its permissions. {error.filename}: skipped ({error.strerror}).")

        visited = {self._output}
        for name, folders, files in os.walk(top, onerror=unreadable, followlinks=True):
            folder = Path(name)
            real = folder.resolve()
            if real in visited:
                folders.clear()
                continue
            visited.add(real)
            results = PICTURE_FOLDERS if RUN_FILE in files and folder != top else ()
            # Hidden entries are thumbnails, checkpoints and macOS's "._" companions.
            folders[:] = sorted(entry for entry in folders if entry[0] != "." and entry not in ("__MACOSX", *results))
            yield from filter(self._wanted, (folder / file for file in sorted(files) if file[0] != "."))

    def _wanted(self, path: Path) -> bool:
        suffix = path.suffix.lower()
        if suffix == ".ts" and not _is_transport_stream(path):
            return False
        if suffix in IMAGE_SUFFIXES or (self._videos and suffix in VIDEO_SUFFIXES):
            return True
        kind = mimetypes.guess_type(f"name{suffix}", strict=False)[0] or ""
        if suffix in VIDEO_SUFFIXES or suffix in _CAMERA_SUFFIXES or kind.startswith(("image/", "video/")):
            self.passed_over[suffix] += 1
        return False


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _is_transport_stream(path: Path) -> bool:
    """TypeScript has the same suffix. A stream's packets of 188 bytes each start with a G."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(3 * 188)[::188] == b"GGG"


def _named(found: dict[str, Path | str], roots: set[Path]) -> Iterator[Source]:
    """Names keep the folders below the sources' common one. Stems are unique too, for the label files."""
    try:
        common = os.path.commonpath([os.path.abspath(root) for root in roots])  # noqa: PTH100 (links keep their names)
    except ValueError:  # several drives, or no files
        common = None
    taken: set[str] = set()
    for real, path in found.items():
        if isinstance(path, str):
            shown = without_passwords(re.sub(r"\s", "%20", path))
            name = unique_name(file_name_for(shown), taken)
            # Two addresses may differ only in what is hidden.
            identity = shown if shown == path else f"{shown}#{name}"
            if keys := keys_in(path):  # they are too long to be guessed from a checksum
                identity += hashlib.sha256(repr(keys).encode()).hexdigest()[:8]
            yield Source(shown, identity, name, path, is_video=True)
            continue
        absolute = Path(os.path.abspath(path))  # noqa: PTH100
        name = unique_name(absolute.relative_to(common or absolute.anchor), taken)
        yield Source(str(path), real, name, is_video=_is_video(path))

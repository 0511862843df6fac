"""Expand what the user names (files, folders, globs, lists, .data files, URLs and cameras) into sources."""

import hashlib
import mimetypes
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from yoloconv.darknet.names import file_named_in
from yoloconv.darknet.written_paths import find_written
from yoloconv.errors import Message, UsageError, inform, warn
from yoloconv.files import StrPath, explain_windows_error, glob_matches, is_file, lies_in, read_lines
from yoloconv.images.image_files import IMAGE_SUFFIXES
from yoloconv.images.items import Source
from yoloconv.options.values import Sources
from yoloconv.passwords import keys_in, without_passwords
from yoloconv.progress import Progress, tracked
from yoloconv.result_names import GENERATED_FOLDERS, unique_name

VIDEO_SUFFIXES = frozenset(
    (
        *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".asf", ".flv", ".ogv", ".mxf"),
        *(".mts", ".m2ts", ".ts", ".3gp", ".3g2", ".vob", ".h264", ".264", ".h265", ".hevc", ".mjpeg", ".mjpg"),
    )
)
_CAMERA_SUFFIXES = (".arw", ".cr2", ".cr3", ".dav", ".dng", ".exr", ".jxl", ".nef", ".orf", ".raf", ".raw", ".rw2")
_ARTWORK_SUFFIXES = (".svg", ".svgz", ".ico", ".cur", ".psd", ".xcf", ".emf", ".wmf", ".djvu", ".dwg", ".dxf", ".cdr")
_MODEL_SUFFIXES = (".weights", ".cfg", ".pb", ".tflite", ".onnx", ".keras", ".h5", ".pt", ".pth", ".safetensors")
_LIST_SUFFIXES = (".txt", ".list")
_LIST_BYTES = 2**30
SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "udp", "tcp")


def find_sources(
    sources: Sources, output_folder: Path | None = None, *, videos: bool = True, progress: Progress | None = None
) -> list[Source]:
    """Each file once, in a fixed order, and none that yoloconv drew.

    A folder that cannot be read, and a photograph in a format that is not read, are sources with a `problem`.
    """
    search = _Search(videos, output_folder, progress)
    for given in [sources] if isinstance(sources, str | int | os.PathLike) else sources:
        if address := as_address(given):
            search.add_address(address)
        else:
            search.add(Path(str(given) if isinstance(given, int) else given))
    if not search.found:
        raise UsageError("no images were given.", "Name a file, a folder, a glob or a list file.")
    if search.passed_over:
        warn(
            f"these look like images or video, and were left out: {_counted(search.passed_over)}.",
            "Convert these files if you want them.",
        )
    if search.repeats:
        count = len(search.repeats)
        example = search.repeats[0]
        inform(f"A file that is already listed is used once, such as {example} ({count} in all).")
    return list(
        tracked(_named(search.found, search.roots, search.problems), progress, "naming", "file", len(search.found))
    )


class _Search:
    def __init__(self, videos: bool, output_folder: Path | None, progress: Progress | None) -> None:
        self.found: dict[str, Path | str] = {}  # files by real path, and addresses by themselves
        self._progress = progress
        self.roots: set[Path] = set()
        self.repeats: list[Path] = []
        self.passed_over: Counter[str] = Counter()
        self.problems: dict[Path, Message] = {}
        self._videos = videos
        self._output_folder = output_folder
        self._is_output = cache(lambda folder: output_folder is not None and lies_in(Path(folder), output_folder))

    def add_address(self, address: str) -> None:
        if not self._videos:
            raise UsageError(f"{address} is a URL or a camera, and this job takes files.", "Save the images first.")
        self.found.setdefault(address, address)

    def add(self, given: Path) -> None:
        own = set()
        unread = Counter[str]()
        for root, path, named in tracked(self._expand(given), self._progress, "listing", "file"):
            if isinstance(path, str):
                self.add_address(path)
                own.add(path)
                continue
            real = os.path.realpath(path)
            if self._is_output(os.path.dirname(real)):  # noqa: PTH120 (pathlib is slow, and this runs for every file)
                raise UsageError(f"{path} lies in the output folder {self._output_folder}.", "Choose another -o.")
            if named:
                self._check_kind(path)
            if real in own:
                self.repeats.append(path)
            if path in self.problems:
                unread[path.suffix.lower()] += 1
            else:
                own.add(real)
            self.found.setdefault(real, path)
            self.roots.add(root)
        if not own:
            others = unread + self.passed_over
            if others[""]:
                raise UsageError(*next(iter(self.problems.values())))
            only = f", only {_counted(others)}" if others else ""
            raise UsageError(
                f"{given} has no images{' or videos' if self._videos else ''}{only}.",
                "Save those as JPEG." if others else "Check the path.",
            )

    def _check_kind(self, path: Path) -> None:
        if path.suffix.lower() in _MODEL_SUFFIXES:
            raise UsageError(
                f"{path} is a model's file, where an image was expected.",
                "Give one file for each model, and its cfg with --cfg.",
            )
        if not self._videos and _is_video(path):
            raise UsageError(f"{path} is a video, and this job takes images.", "Save its frames as images.")

    def _expand(self, given: Path) -> Iterator[tuple[Path, Path | str, bool]]:
        """The folder that names are relative to, each file or URL, and whether the user named it outright."""
        suffix = given.suffix.lower()
        if given.is_dir():
            if self._is_output(given):
                raise UsageError(f"{given} is the output folder or lies in it.", "Choose another -o.")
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
        elif matches := glob_matches(given):
            yield from self._matching(given, matches)
        else:
            raise UsageError(
                f"{given}: there is no such file or folder, and no file matches it as a pattern.", "Check the path."
            )

    def _matching(self, pattern: Path, matches: list[Path]) -> Iterator[tuple[Path, Path, bool]]:
        walked: set[Path] = set()  # a pattern with ** matches both a folder and what is in it
        by_folder = cache(_stems_of_images_in)
        is_generated = cache(lambda path: path not in pattern.parents and path.name in _generated_in(path.parent))
        for match in matches:
            if not walked.isdisjoint(match.parents) or any(map(is_generated, (match, *match.parents))):
                continue
            if match.is_dir():
                walked.add(match)
                yield from ((match, path, False) for path in self._walk(match))
            elif self._wanted(match, by_folder):
                yield match.parent, match, False

    def _walk(self, top: Path) -> Iterator[Path]:
        errors: list[OSError] = []
        visited = set()
        by_folder = cache(_stems_of_images_in)
        for name, folders, files in os.walk(top, onerror=errors.append, followlinks=True):
            folder = Path(name)
            real = folder.resolve()
            if real in visited:
                folders.clear()
                continue
            visited.add(real)
            # Hidden entries are thumbnails, checkpoints and macOS's "._" companions.
            skipped = ("__MACOSX", *_generated_in(folder))
            folders[:] = sorted(entry for entry in folders if entry[0] != "." and entry not in skipped)
            paths = (folder / file for file in sorted(files) if file[0] != ".")
            yield from (path for path in paths if self._wanted(path, by_folder))
        for error in errors:
            explain_windows_error(error)
            folder = Path(error.filename)
            self.problems[folder] = Message(
                f"{folder}: this folder cannot be read ({error.strerror}).", "Check its permissions."
            )
            yield folder

    def _wanted(self, path: Path, stems_in: Callable[[Path], set[str]]) -> bool:
        suffix = path.suffix.lower()
        if suffix == ".ts" and not _is_transport_stream(path):
            return False
        if suffix in IMAGE_SUFFIXES or (self._videos and suffix in VIDEO_SUFFIXES):
            return True
        kind = mimetypes.guess_type(f"name{suffix}", strict=False)[0] or ""
        is_video = suffix in VIDEO_SUFFIXES or kind.startswith("video/")
        if not (is_video or suffix in _CAMERA_SUFFIXES or kind.startswith("image/")):
            return False
        has_twin = path.stem in stems_in(path.parent)  # as a camera's raw file has
        if has_twin or suffix in _ARTWORK_SUFFIXES or (is_video and not self._videos):
            self.passed_over[suffix] += 1
            return False
        self.problems[path] = Message(
            f"{path} is in a format that is not read.", f"Save it as {'MP4' if is_video else 'JPEG'}."
        )
        return True


def _generated_in(folder: Path) -> list[str]:
    """The names of its subfolders that hold what yoloconv drew."""
    return [name for mark, names in GENERATED_FOLDERS.items() if is_file(folder / mark) for name in names]


def _stems_of_images_in(folder: Path) -> set[str]:
    return {path.stem for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES}


def _counted(suffixes: Counter[str]) -> str:
    return ", ".join(f"{count} {suffix}" for suffix, count in suffixes.most_common())


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _is_transport_stream(path: Path) -> bool:
    """TypeScript has the same suffix. A stream's packets of 188 bytes each start with a G."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(3 * 188)[::188] == b"GGG"


def _named(found: dict[str, Path | str], roots: set[Path], problems: dict[Path, Message]) -> Iterator[Source]:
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
        yield Source(str(path), real, name, is_video=_is_video(path), problem=problems.get(path))


def is_url(text: str) -> bool:
    if not (match := re.match("([a-zA-Z][a-zA-Z0-9+]+)://", text)):
        return False
    if match[1].lower() not in SCHEMES:
        raise UsageError(f"{text} is a kind of URL that cannot be read.", f"Give a path, or use: {', '.join(SCHEMES)}.")
    return True


def as_address(given: StrPath | int) -> str | None:
    """A number is a camera, unless a file or folder has that name."""
    if isinstance(given, int):
        return str(given)
    text = os.fspath(given)
    if isinstance(given, str) and (is_url(text) or (re.fullmatch("[0-9]{1,2}", text) and not os.path.lexists(text))):
        return text
    return text if re.fullmatch("/dev/(video[0-9]+|v4l/.+)", text) else None


def file_name_for(shown_address: str) -> PurePosixPath:
    if not is_url(shown_address):
        return PurePosixPath(f"camera-{_plain(shown_address.rpartition('/')[2].removeprefix('video'))}.mp4")
    place = PurePosixPath(shown_address.partition("://")[2].rpartition("@")[2].partition("?")[0])
    if place.suffix.lower() in IMAGE_SUFFIXES:
        return PurePosixPath(_plain(str(place.with_suffix(""))) + place.suffix)
    return PurePosixPath(f"{_plain(str(place))}.mp4")


def _plain(text: str) -> str:
    return re.sub(r"[^\w.]+", "-", text).strip("-.")[-120:] or "stream"

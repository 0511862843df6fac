"""Compare two sides image by image, and give the verdict."""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from yoloconv.boxes.geometry import Candidates, corners
from yoloconv.boxes.matching import Matching, Tolerance, match
from yoloconv.boxes.thresholds import Thresholds
from yoloconv.commands.compare.alignment import same_classes, same_paths
from yoloconv.commands.compare.options import CompareOptions
from yoloconv.commands.compare.result import Comparison, ImageDifference
from yoloconv.commands.compare.sides import ImageKey, Side
from yoloconv.darknet.names import class_ids
from yoloconv.errors import Message, UsageError, Warnings
from yoloconv.images.image_files import read_geometry
from yoloconv.images.items import Source
from yoloconv.options.values import SizeWH
from yoloconv.progress import tracked
from yoloconv.verdict import Check, run_checks
from yoloconv.words import plural

_SAME_IMAGES = "Run both sides on the same images."
_WORST = 20  # images


class Pair:
    """An image is known by its `ImageKey` on the first side. `leader` is the side whose classes and threshold count."""

    def __init__(self, sides: Sequence[Side], leader: int, sources: Sequence[Source], options: CompareOptions) -> None:
        self.sides = sides
        self.tolerance = Tolerance(options.score_tolerance, options.pixel_tolerance)
        self._options = options
        paths = [dict.fromkeys(image_key.path for image_key in side.image_keys) for side in sides]
        self._partners = same_paths(*paths)
        self._sources = sources
        self._files = same_paths(paths[0], [source.path for source in sources]) if sources else {}
        self.image_keys = [
            image_key for image_key in sides[0].image_keys if self._partner(image_key) in sides[1].image_keys
        ]
        classes = same_classes(sides[leader], sides[1 - leader])
        self.names = classes.names
        self._mismatches = classes.mismatches
        self._class_ids = {leader: classes.of_first, 1 - leader: classes.of_second}
        listed = [self.names.get(number, "") for number in range(min(max(self.names, default=0), 10**5) + 1)]
        self._thresholds = (sides[leader].thresholds or Thresholds()).with_given(options.threshold, listed)
        self._chosen = None if options.classes is None else class_ids(options.classes, listed)

    def file_of(self, image_key: ImageKey) -> Path | None:
        """The image's file, if it is on this machine."""
        return Path(self._files[image_key.path]) if image_key.path in self._files and image_key.frame is None else None

    def size_of(self, image_key: ImageKey) -> SizeWH | None:
        """A model's side is asked first, since a program that ignores EXIF gives another size."""
        image_keys = image_key, self._partner(image_key)
        for side in sorted(range(2), key=lambda side: self.sides[side].names is None):
            if size_wh := self.sides[side].size_of(image_keys[side]):
                return size_wh
        file = self.file_of(image_key)
        if file and (geometry := read_geometry(file)):
            return geometry[0]
        if any(side.is_relative for side in self.sides):
            raise UsageError(f"{image_key}: its size is needed for Darknet's JSON.", "Add the folder of the images.")
        return None

    def found_in(self, image_key: ImageKey, side: int, size_wh: SizeWH | None, clips: bool = False) -> Candidates:
        """One side's objects. --threshold and --classes apply to recorded objects too."""
        found = self.sides[side].found_in(
            self._partner(image_key) if side else image_key, self._class_ids[side], size_wh, clips
        )
        if self._options.threshold is not None:
            found = found.take(found.scores > self._thresholds.of(found.class_ids))
        return found if self._chosen is None else found.take(np.isin(found.class_ids, self._chosen))

    def matched(self, image_key: ImageKey) -> tuple[list[Candidates], Matching]:
        size_wh = self.size_of(image_key)
        first, second = (self.found_in(image_key, side, size_wh, clips=True) for side in range(2))
        return [first, second], match(first, second, self.tolerance, self._thresholds)

    def compared(self, heard: Warnings) -> Comparison:
        counts = Counter[str]()
        largest = np.zeros(2)
        differing = []
        for image_key in tracked(self.image_keys, self._options.progress, "comparing", "file", len(self.image_keys)):
            (first, second), matching = self.matched(image_key)
            counts.update({kind: len(entries) for kind, entries in matching._asdict().items()})
            if pairs := matching.same + matching.changed:
                ours, theirs = np.transpose(pairs)
                scores = np.abs(first.scores[ours] - second.scores[theirs]).max()
                pixels = np.abs(corners(first.boxes_cxcywh[ours] - second.boxes_cxcywh[theirs])).max()
                largest = np.fmax(largest, (scores, pixels))
            if matching.differences:
                differing.append(
                    ImageDifference(*image_key, len(matching.changed), len(matching.lost), len(matching.new))
                )
        partners = set(map(self._partner, self.image_keys))
        result = Comparison(
            len(self.image_keys),
            counts["same"],
            counts["changed"],
            counts["lost"],
            counts["new"],
            float(largest[0]),
            float(largest[1]),
            tuple(str(image_key) for image_key in self.sides[0].image_keys if self._partner(image_key) not in partners),
            tuple(str(image_key) for image_key in self.sides[1].image_keys if image_key not in partners),
            tuple(heapq.nlargest(_WORST, differing, key=lambda each: each.changed + each.lost + each.new)),
        )
        unread = self._unread()
        _, run = run_checks(result.pictures, unread, heard)
        checks = self._objects_check(result), self._images_check(result, unread), self._classes_check(), run
        return replace(result, checks=checks, unread=tuple(map(str, unread)))

    def _objects_check(self, result: Comparison) -> Check:
        differences = result.changed + result.lost + result.new
        objects = result.same + differences
        percent = 100 * differences / objects if objects else math.nan
        text = f"{differences} of {plural(objects, 'object')} differ ({percent:.1f}%)."
        remedy = "See how they differ with --report FILE.html."
        if not result.pictures:
            text = "Nothing was compared: the two sides have no image in common."
            remedy = _SAME_IMAGES
        elif not objects:
            text = "Nothing was compared: neither side finds an object."
            remedy = "Give images that show some."
        return Check.at_most("objects", percent, self._options.allow, text, remedy)

    def _images_check(self, result: Comparison, unread: Sequence[Message]) -> Check:
        lacking = len(result.only_in_first) + len(result.only_in_second)
        asked = result.pictures + max(lacking, len(unread))
        text = "Both sides have every image."
        if unread:
            text = f"{len(unread)} of {plural(asked, 'image')} could not be read. The first: {unread[0].problem}"
        elif lacking:
            text = f"One side lacks {plural(lacking, 'image')}."
        return Check.at_least("images", result.pictures, asked, text, unread[0].help if unread else _SAME_IMAGES)

    def _classes_check(self) -> Check:
        chosen = self._mismatches if self._chosen is None else self._chosen
        faults = [
            Message(self._mismatches[class_id], "Correct the names, or choose the classes to compare with --classes.")
            for class_id in sorted(chosen, key=abs)
            if class_id in self._mismatches
        ]
        return Check.none_of("classes", faults, "Both sides have the same classes.")

    def _unread(self) -> tuple[Message, ...]:
        """Those that a model could not read, and those that were given and that neither side lists."""
        unread = self.sides[0].unread | self.sides[1].unread
        if not self._sources:
            return tuple(unread.values())
        paths = [source.path for source in self._sources]
        seen = set(self._files.values())
        seen.update(same_paths(dict.fromkeys(key.path for key in self.sides[1].image_keys), paths).values())
        for source in self._sources:
            if source.path not in seen:
                unread.setdefault(
                    source.real_path, source.problem or Message(f"neither side lists {source.path}.", _SAME_IMAGES)
                )
        return tuple(unread.values())

    def _partner(self, image_key: ImageKey) -> ImageKey:
        return ImageKey(self._partners.get(image_key.path, ""), image_key.frame)

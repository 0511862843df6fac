"""Two sides, picture by picture."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from yoloconv.comparison.aligning import same_classes, same_paths
from yoloconv.comparison.sides import Shot, Side
from yoloconv.comparison.verdict import Comparison, PictureDifference
from yoloconv.contract.matching import Found, Matching, Tolerance, match
from yoloconv.contract.thresholds import Thresholds
from yoloconv.darknet.names import class_ids
from yoloconv.errors import UsageError
from yoloconv.options.comparing import CompareOptions
from yoloconv.options.values import SizeWH
from yoloconv.pictures.reading import read_geometry
from yoloconv.progress import counted
from yoloconv.sources.items import Source
from yoloconv.words import plural

_WORST = 20  # pictures


class Pair:
    """A picture is known by its `Shot` on the first side. `leader` is the side whose classes and threshold count."""

    def __init__(self, sides: Sequence[Side], leader: int, sources: Sequence[Source], options: CompareOptions) -> None:
        self.sides = sides
        self.tolerance = Tolerance(options.score_tolerance, options.pixel_tolerance)
        self._options = options
        paths = [dict.fromkeys(shot.path for shot in side.shots) for side in sides]
        self._partners = same_paths(*paths)
        self._files = same_paths(paths[0], [source.path for source in sources])
        self.shots = [shot for shot in sides[0].shots if self._partner(shot) in sides[1].shots]
        classes = same_classes(sides[leader], sides[1 - leader])
        self.names = classes.names
        self._misnamed = classes.misnamed
        self._class_ids = {leader: classes.of_first, 1 - leader: classes.of_second}
        listed = [self.names.get(number, "") for number in range(min(max(self.names, default=0), 10**5) + 1)]
        self._thresholds = (sides[leader].thresholds or Thresholds()).with_given(options.threshold, listed)
        self._chosen = None if options.classes is None else class_ids(options.classes, listed)

    def file_of(self, shot: Shot) -> Path | None:
        """Of a picture that is on this machine."""
        return Path(self._files[shot.path]) if shot.path in self._files and shot.frame is None else None

    def size_of(self, shot: Shot) -> SizeWH | None:
        """A model's side is asked first, since a program that ignores EXIF gives another size."""
        shots = shot, self._partner(shot)
        for side in sorted(range(2), key=lambda side: self.sides[side].names is None):
            if size_wh := self.sides[side].size_of(shots[side]):
                return size_wh
        file = self.file_of(shot)
        if file and (geometry := read_geometry(file)):
            return geometry[0]
        if any(side.is_relative for side in self.sides):
            raise UsageError(f"{shot}: its size is needed for Darknet's JSON. Add the folder of the images.")
        return None

    def found_in(self, shot: Shot, side: int, size_wh: SizeWH | None) -> Found:
        """Not clipped. --threshold and --classes apply to recorded objects as they do to a model's."""
        found = self.sides[side].found_in(self._partner(shot) if side else shot, self._class_ids[side], size_wh)
        if self._options.threshold is not None:
            found = found.take(found.scores > self._thresholds.of(found.class_ids))
        return found if self._chosen is None else found.take(np.isin(found.class_ids, self._chosen))

    def matched(self, shot: Shot) -> tuple[list[Found], Matching]:
        size_wh = self.size_of(shot)
        first, second = (self.found_in(shot, side, size_wh).clipped(size_wh) for side in range(2))
        return [first, second], match(first, second, self.tolerance, self._thresholds)

    def compared(self) -> Comparison:
        counts = Counter[str]()
        largest = np.zeros(2)
        differing = []
        for shot in counted(self.shots, self._options.progress, "comparing", len(self.shots)):
            (first, second), matching = self.matched(shot)
            counts.update({kind: len(entries) for kind, entries in matching._asdict().items()})
            if pairs := matching.same + matching.changed:
                ours, theirs = np.transpose(pairs)
                scores = np.abs(first.scores[ours] - second.scores[theirs]).max()
                pixels = np.abs(first.boxes_xyxy[ours] - second.boxes_xyxy[theirs]).max()
                largest = np.fmax(largest, (scores, pixels))
            if matching.differences:
                differing.append(PictureDifference(*shot, len(matching.changed), len(matching.lost), len(matching.new)))
        partners = set(map(self._partner, self.shots))
        result = Comparison(
            False,
            len(self.shots),
            counts["same"],
            counts["changed"],
            counts["lost"],
            counts["new"],
            float(largest[0]),
            float(largest[1]),
            tuple(str(shot) for shot in self.sides[0].shots if self._partner(shot) not in partners),
            tuple(str(shot) for shot in self.sides[1].shots if shot not in partners),
            tuple(heapq.nlargest(_WORST, differing, key=lambda each: each.changed + each.lost + each.new)),
        )
        failure = self._failure(result)
        return replace(result, passed=failure is None, failure=failure)

    def _failure(self, result: Comparison) -> str | None:
        differences = result.changed + result.lost + result.new
        objects = result.same + differences
        if not result.pictures:
            return "Nothing was compared: the two sides have no image in common."
        if not objects:
            return "Nothing was compared: neither side finds an object. Give images that show some."
        if 100 * differences > self._options.allow * objects:
            return f"{differences} of {plural(objects, 'object')} differ ({100 * differences / objects:.1f}%)."
        if lacking := len(result.only_in_first) + len(result.only_in_second):
            return f"The objects agree, but one side lacks {plural(lacking, 'image')}."
        return self._misnamed or None

    def _partner(self, shot: Shot) -> Shot:
        return Shot(self._partners.get(shot.path, ""), shot.frame)

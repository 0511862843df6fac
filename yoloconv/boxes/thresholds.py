"""A score threshold, with others for single classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from yoloconv.choices import THRESHOLD
from yoloconv.darknet.names import class_ids
from yoloconv.options.values import Threshold, split_threshold
from yoloconv.tensors import Array


@dataclass(frozen=True)
class Thresholds:
    default: float = THRESHOLD
    by_class: Mapping[int, float] = field(default_factory=dict)

    @property
    def lowest(self) -> float:
        return min([self.default, *self.by_class.values()])

    def of(self, class_ids: Array) -> Array:
        """In the scores' own type, so that one at the threshold is never above it."""
        values = np.full(len(class_ids), self.default, np.float32)
        for class_id, value in self.by_class.items():
            values[class_ids == class_id] = value
        return values

    def with_given(self, given: Threshold | None, names: Sequence[str]) -> "Thresholds":
        """A new default replaces them all. Without one, the other classes keep theirs."""
        default, named = split_threshold(given)
        by_class = dict(self.by_class) if default is None else {}
        for name, value in named.items():
            by_class |= dict.fromkeys(class_ids([name], names), value)
        return Thresholds(self.default if default is None else default, dict(sorted(by_class.items())))

    def in_words(self, names: Sequence[str]) -> str:
        """As --threshold takes them."""
        words = [f"{self.default:g}"]
        for class_id, value in self.by_class.items():
            name = names[class_id]
            is_plain = name and name == name.strip() and "=" not in name and names.count(name) == 1
            words.append(f"{name if is_plain else class_id}={value:g}")
        return ",".join(words)

"""A crowd is matched as a few objects are, and in little memory."""

import tracemalloc

import numpy as np
import pytest

from yoloconv.boxes import matching
from yoloconv.boxes.geometry import Candidates
from yoloconv.boxes.thresholds import Thresholds


def crowd(count, seed, reach):
    random = np.random.default_rng(seed)
    boxes = np.hstack([random.uniform(100, 100 + reach, (count, 2)), np.full((count, 2), 200)])
    return Candidates(boxes, random.uniform(0.5, 0.55, count), np.zeros(count, int))


def matched(first, second):
    return matching.match(first, second, matching.Tolerance(), Thresholds())


@pytest.mark.parametrize("reach", [10, 300, 1500])
def test_both_searches_find_the_same_pairs(reach, monkeypatch):
    sides = crowd(90, 0, reach), crowd(70, 1, reach)
    at_once = matched(*sides)
    monkeypatch.setattr(matching, "_FEW_PAIRS", 0)
    assert list(map(sorted, matched(*sides))) == list(map(sorted, at_once))
    assert at_once.changed


def test_memory_grows_with_the_boxes_and_not_with_their_pairs():
    first = crowd(2000, 0, 20)
    second = first._replace(boxes_cxcywh=first.boxes_cxcywh + np.array([3, 0, 0, 0]))
    tracemalloc.start()
    found = matched(first, second)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(found.same) + len(found.changed) == 2000
    assert peak_bytes < 10e6

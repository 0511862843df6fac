"""What every job that runs over sources counts and skips."""

import numpy as np
import pytest

import yoloconv
from yoloconv.detection.batch import Monitor
from yoloconv.errors import Message
from yoloconv.images.items import Item, Source

NOTHING = yoloconv.Detections(np.zeros((0, 4)), np.zeros(0, np.float32), np.zeros(0, np.int64), (8, 8), ("a",))
BAD = Message("it is bad.", "Mend it.")
IMAGE = Source("a.jpg", "/a.jpg", "a.jpg")
VIDEO = Source("b.mp4", "/b.mp4", "b.mp4", is_video=True)


def test_the_rest_of_a_video_goes_with_its_failed_frame():
    reports = []
    monitor = Monitor(2, lambda done, total: reports.append((done, total)))
    frames = [Item(VIDEO, 0, False, 3, detections=NOTHING), Item(VIDEO, 1, False, error=BAD)]
    items = [*frames, Item(VIDEO, 2, detections=NOTHING), Item(IMAGE, detections=NOTHING)]
    with pytest.warns(yoloconv.YoloconvWarning, match="bad. It was skipped"):
        assert list(monitor.readable(items)) == [items[0], items[3]]
    assert monitor.failures == {"/b.mp4": BAD}
    assert reports == [(1, 4), (2, 3), (3, 3)]


def test_an_image_that_is_listed_twice_keeps_both_its_places():
    """`eval` pairs the items with their labels by position, and two label files may name one image."""
    monitor = Monitor(2, None)
    watched = monitor.watch([Item(IMAGE, error=BAD), Item(IMAGE, error=BAD)])
    with pytest.warns(yoloconv.YoloconvWarning):
        assert len([monitor.count(item) for item in watched]) == 2

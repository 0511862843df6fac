"""Draw and track our detections with supervision, in a scene that drifts sideways.

Usage: python -m checks.supervision_tracks WEIGHTS IMAGE PICTURE
"""

import sys

import cv2
import numpy as np
import supervision
from trackers import ByteTrackTracker  # supervision's own trackers have moved there

import yoloconv


def main(weights: str, path: str, picture: str) -> None:
    detector = yoloconv.Detector(weights, threshold=0.8)
    scene = cv2.imread(path)
    assert scene is not None
    tracker = ByteTrackTracker()
    tracks = []
    for shift in range(8):
        frame = np.roll(scene, shift, axis=1)
        found = tracker.update(detector(frame, bgr=True).to_supervision())
        tracks.append(set(zip(found.tracker_id.tolist(), found["class_name"].tolist(), strict=True)))
    assert len(tracks[-1]) >= 5
    assert all(each == tracks[-1] for each in tracks[3:]), tracks  # a track takes a few frames to begin
    drawn = supervision.LabelAnnotator().annotate(supervision.BoxAnnotator().annotate(frame.copy(), found), found)
    assert (drawn != frame).any(axis=2).mean() > 0.02
    cv2.imwrite(picture, drawn)
    assert len(tracker.update(detector(np.zeros_like(scene)).to_supervision())) == 0
    print(f"supervision follows {len(tracks[-1])} objects through {len(tracks)} frames, and draws them in {picture}")


if __name__ == "__main__":
    main(*sys.argv[1:])

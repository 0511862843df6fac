"""Boxes, whichever model found them: their geometry, NMS, thresholds and matching."""

"""Images in, `Detections` out."""

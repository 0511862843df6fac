"""One picture in, `Detections` out."""

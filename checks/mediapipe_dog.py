"""Load nms exports in MediaPipe's ObjectDetector, which must find the dog in Darknet's dog.jpg.

Usage: python -m checks.mediapipe_dog DOG.jpg MODEL...
"""

import sys

import mediapipe
from mediapipe.tasks.python import vision

DOG_CENTRE_XY = (250, 370)


def main(photo: str, *models: str) -> None:
    for model in models:
        with vision.ObjectDetector.create_from_model_path(model) as detector:
            detections = detector.detect(mediapipe.Image.create_from_file(photo)).detections
        found = [(each.categories[0], each.bounding_box) for each in detections]
        print(f"{model}: {', '.join(f'{category.category_name} {category.score:.2f}' for category, _ in found)}")
        centres = [(b.origin_x + b.width / 2, b.origin_y + b.height / 2) for c, b in found if c.category_name == "dog"]
        if not any(abs(x - DOG_CENTRE_XY[0]) + abs(y - DOG_CENTRE_XY[1]) < 50 for x, y in centres):
            sys.exit(f"{model}: no dog near {DOG_CENTRE_XY}, only at {centres}")


if __name__ == "__main__":
    main(*sys.argv[1:])

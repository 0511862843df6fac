"""What the contract's nodes hold, in a line each."""

from typing import Any

_MEANINGS = {
    "detections": "centre x, centre y, width, height in input pixels; objectness; class probabilities",
    "output_boxes": "the same with corners: x0, y0, x1, y1",
    "probabilities": "one for each class",
    "boxes": "top, left, bottom, right, as fractions of the input",
    "classes": "class numbers, from 0",
    "scores": "objectness times class probability, best first",
    "count": "how many rows are filled",
}


def meaning(name: str, description: dict[str, Any]) -> str:
    role = next((old for old, new in description["renamed"].items() if new == name), name)
    if role == "inputs":
        colours = {1: "gray", 3: "RGB"}.get(description["channels"], "pixels")
        values = "0 to 255, minus 128" if description["input_type"] == "int8" else "0 to 255"
        return f"{colours}, {values}; resize mode: {description['resize']}"
    return "an undecoded head" if role.startswith("head_") else _MEANINGS.get(role, "")

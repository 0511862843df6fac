"""TensorFlow's conventions for names."""

SAVED_MODEL_FILE = "saved_model.pb"
SIGNATURE = "serving_default"
DESCRIPTION_ATTRIBUTE = "_yoloconv"  # readers skip attributes that start with an underscore


def producer_of(reference: str) -> str:
    """The node in an input such as "name", "name:1" or "^name"."""
    return reference.removeprefix("^").partition(":")[0]


def tensor_name(reference: str) -> str:
    return reference if ":" in reference else f"{reference}:0"

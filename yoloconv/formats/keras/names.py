"""The names of a Keras model's layers, by which its weights are found again."""

UNLEARNED = "darknet_other_values"


def layer_name(node: str) -> str:
    """Keras allows no slash."""
    return node.replace("/", "_")


def batch_norm_name(scope: str) -> str:
    return f"{scope}_bn"

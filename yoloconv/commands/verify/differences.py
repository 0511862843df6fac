"""How a file's own description differs from the Darknet files that it is compared with."""

from collections.abc import Iterator
from dataclasses import fields

from yoloconv.contract.description import Description
from yoloconv.darknet.names import numbered_names
from yoloconv.importing.imported_model import ImportedModel

_CHECKSUMS = {
    "cfg_sha256": "the cfg's sha256",
    "weights_sha256": "the weights' sha256",
    "random_weights_seed": "the seed",
}


def differences(stored: Description, imported: ImportedModel) -> Iterator[str]:
    given = imported.description
    pairs: list[tuple[str, object, object]] = []
    if imported.stated_size_wh and not stored.size_step:
        pairs.append(("the input size", f"{stored.width}x{stored.height}", "{}x{}".format(*imported.stated_size_wh)))
    pairs += [
        ("the resize mode (letter_box)", stored.resize, given.resize),
        ("--trained-with", stored.trained_with or "none", given.trained_with or "none"),
        ("nms_kind", stored.nms_kind, given.nms_kind),
        ("beta_nms", stored.beta_nms, given.beta_nms),
        ("the number of heads", len(stored.heads), len(given.heads)),
    ]
    for number, heads in enumerate(zip(stored.heads, given.heads, strict=False)):
        for key in (field.name for field in fields(heads[0]) if field.name != "grid_hw" or not stored.size_step):
            pairs.append((f"{key} of head {number}", getattr(heads[0], key), getattr(heads[1], key)))
    if given.names != numbered_names(len(given.names)):
        names = enumerate(zip(stored.names, given.names, strict=False))
        pairs += [
            (f"the name of class {n}", repr(ours), repr(theirs)) for n, (ours, theirs) in names if ours != theirs
        ][:3]
    for key, label in _CHECKSUMS.items():
        if key == "cfg_sha256" and (key not in stored.checksums or _is_stock_guess(imported)):
            continue
        if imported.recorded and imported.recorded.sources.get(key) == stored.sources.get(key):
            continue  # both exports were made from the same file
        pairs.append((label, stored.sources.get(key, "none")[:12], given.sources.get(key, "none")[:12]))
    return (
        f"{label} is {ours} in the file, and {theirs} in those given" for label, ours, theirs in pairs if ours != theirs
    )


def from_other_weights(stored: Description, imported: ImportedModel) -> bool:
    """Files that differ only in their header hold the same weights, where the export lets us tell."""
    keys = ("weights_sha256", "random_weights_seed")
    if all(stored.sources.get(key) == imported.checksums.get(key) for key in keys):
        return False
    return stored.sources.get("values_sha256") != imported.values_sha256()


def _is_stock_guess(imported: ImportedModel) -> bool:
    """Whether the user gave no cfg."""
    return imported.recipe.architecture is None or imported.recipe.architecture.origin != "given"

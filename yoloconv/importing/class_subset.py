"""Keep only some of a model's classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from yoloconv.contract.description import KEPT_CLASSES
from yoloconv.darknet.layers import Convolutional, Head, Network
from yoloconv.darknet.parser import with_classes
from yoloconv.errors import UsageError
from yoloconv.importing.imported_model import ImportedModel


def with_only(model: ImportedModel, class_ids: Sequence[int]) -> ImportedModel:
    """The model with only these classes, numbered from 0 in this order. Their scores do not change."""
    network = model.network
    weights = list(model.weights)
    if not (network.heads and all(_can_be_cut(head, network) for head in network.heads)):
        raise UsageError(
            f"{network.path}: its classes cannot be cut apart, because their scores share a softmax or come from more "
            "than one plain convolution.",
            "Convert it whole, and give --classes to `detect`.",
        )
    for head in network.heads:
        own = head.decoding
        entries = [*range(own.entries - own.classes), *(own.entries - own.classes + number for number in class_ids)]
        filters = np.arange(own.input_channels).reshape(-1, own.entries)[:, entries].ravel()
        weights[head.index - 1] = {name: block[filters] for name, block in weights[head.index - 1].items()}
    # A model that was cut before goes on counting in the classes of its training.
    numbers, whole = model.description.cut_from or (range(network.classes), network.classes)
    cut = replace(
        model,
        cfg=with_classes(model.cfg, network, len(class_ids)),
        weights=tuple(weights),
        names=tuple(model.names[number] for number in class_ids),
        checksums=model.checksums
        | {KEPT_CLASSES: f"{','.join(str(numbers[number]) for number in class_ids)} of {whole}"},
        whole=model,
        kept=tuple(class_ids),
    )
    return cut.at_size(network.input_shape.size_wh)


def _can_be_cut(head: Head, network: Network) -> bool:
    before = network.layers[head.index - 1]
    readers = [
        x for x in network.layers if before.index in x.input_layers or getattr(x, "share_index", None) == before.index
    ]
    is_plain = isinstance(before, Convolutional) and before.groups == 1 and bool(before.blocks) and readers == [head]
    return is_plain and not head.decoding.softmax and head.decoding.kind != "detection"

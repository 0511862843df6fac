"""Disjoint sets of the numbers 0 to n - 1."""

from collections.abc import Iterable

import numpy as np

from yoloconv.contract.tensors import Array


def group_labels(count: int, links: Iterable[tuple[Array, Array]]) -> Array:
    """For each number, the smallest number that it is linked to, directly or not."""
    labels = np.arange(count)
    pairs = list(links)
    settled = False
    while not settled:
        before = labels.copy()
        for one, other in pairs:
            lowest = np.minimum(labels[one], labels[other])
            np.minimum.at(labels, one, lowest)
            np.minimum.at(labels, other, lowest)
        labels = labels[labels]
        settled = bool((labels == before).all())
    return labels

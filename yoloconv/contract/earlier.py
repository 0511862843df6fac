"""What the exports of earlier releases lack in their descriptions. Every later release must still open them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from yoloconv.choices import Trainer
from yoloconv.contract.recipe import Fact, Recipe, recipe_of_heads
from yoloconv.darknet.layers import Decoding

# Release 0.1 knew none of these keys. They are stored only where they are not at their defaults, so that it can go on
# reading the files that need none of them.
LATER_KEYS = ("layout", "input_range", "size_step", "trained_with")


def recipe_of_earlier(heads: Sequence[Decoding], trained_with: Trainer | None) -> Recipe:
    """Releases up to 0.3 recorded some values, but not where they came from."""
    return replace(recipe_of_heads(heads, "unknown"), trainer=Fact(trained_with or "darknet", "unknown"))


def comparable_checksums(sources: Mapping[str, str], has_origins: bool) -> dict[str, str]:
    """For a checkpoint or an export, release 0.3 took the checksum of the edited cfg, and not of its file."""
    if has_origins or "weights_file" not in sources:
        return dict(sources)
    return {key: value for key, value in sources.items() if key != "cfg_sha256"}

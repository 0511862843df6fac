"""A model that is ready to run: a file, its engine, and what its tensors mean."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from yoloconv.contract.description import Description
from yoloconv.contract.inputs import Feed
from yoloconv.contract.readings import Reading
from yoloconv.contract.tensors import Array
from yoloconv.engines.runner import Runner
from yoloconv.errors import ModelError
from yoloconv.formats.file import ModelFile


class Model:
    """Images are of the network's size, unless it takes encoded pictures."""

    def __init__(self, file: ModelFile, runner: Runner, description: Description, roles: Sequence[str]) -> None:
        """`roles` are the outputs to fetch."""
        self.file, self.runner, self.description, self.roles = file, runner, description, tuple(roles)
        self._kind = description.output_kind
        for name in map(description.node, roles):
            if not runner.has(name):
                raise ModelError(f"the output {name!r} is missing. `yoloconv inspect` lists the model's outputs.")

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.description.width, self.description.height

    @property
    def fixed_batch(self) -> int | None:
        return self.runner.input.shape[0] if self.runner.input.shape else None

    def outputs(self, images: Sequence[Feed]) -> Iterator[dict[str, Array]]:
        """Each image's outputs by role."""
        size, names = self.fixed_batch or len(images), {role: self.description.node(role) for role in self.roles}
        for start in range(0, len(images), size):
            group = images[start : start + size]
            batch = self._batch(group)
            arrays = self.runner.run(batch, list(names.values()))
            split = {role: self._kind.split(name, arrays[name], len(batch)) for role, name in names.items()}
            for number in range(len(group)):
                yield {role: array[number] for role, array in split.items()}

    def read(self, images: Sequence[Feed]) -> Iterator[Sequence[Reading]]:
        return map(self._kind.read, self.outputs(images))

    def read_above(self, images: Sequence[Feed], threshold: float) -> Iterator[Reading]:
        """One reading for each image, which may lack the boxes that cannot score above the threshold."""
        return (self._kind.read_above(arrays, threshold) for arrays in self.outputs(images))

    def trace(self, image: Feed, names: Collection[str] | None) -> Mapping[str, Array]:
        """As `Runner.trace`, for one image."""
        return {name: array[0] for name, array in self.runner.trace(self._batch([image]), names).items() if array.ndim}

    def _batch(self, images: Sequence[Feed]) -> Array:
        """A model with a fixed batch size gets the last image again until the batch is full."""
        return self.description.input_encoding.feed([*images, *[images[-1]] * ((self.fixed_batch or 0) - len(images))])

"""A model as plain data, and the same model ready to run."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from yoloconv.choices import EngineName
from yoloconv.contract.description import Description
from yoloconv.contract.inputs import InputImage
from yoloconv.contract.predictions import Prediction
from yoloconv.darknet.layers import Network
from yoloconv.engines.runner import EngineOptions, Runner
from yoloconv.engines.table import open_runner
from yoloconv.errors import ModelError
from yoloconv.foreign.adapter import Adapter, run_one
from yoloconv.formats.file import ModelFile
from yoloconv.parallel import usable_cores
from yoloconv.tensors import Array

Runners = Callable[[ModelFile, EngineName], Runner]


def runners_for(threads: int | None, bf16: bool) -> Runners:
    """Each file is loaded once, however often it is asked for."""
    return cache(
        lambda file, engine: open_runner(file, EngineOptions(threads or usable_cores(), bf16=bf16, engine=engine))
    )


@dataclass(frozen=True)
class ModelSpec:
    """All that is needed to run a model, on this machine or, pickled, on another."""

    file: ModelFile
    description: Description  # as the user sees it
    engine: EngineName
    size_bytes: int = 0
    adapter: Adapter | None = None  # how another tool's file takes pixels, and what its outputs mean
    larger: "ModelSpec | None" = None  # the same network at the second size that was wanted, if it can have one
    bf16: bool = False
    is_confirmed: bool = True  # false for another tool's file, unless the user gave its weights or its input range
    network: Network | None = None  # of a model that was converted in memory

    def open(self, threads: int | None = None, runners: Runners | None = None) -> "Model":
        """Without `threads`, it uses the cores of whichever machine runs it."""
        runners = runners or runners_for(threads, self.bf16)
        larger = self.larger.open(threads, runners) if self.larger else None
        return Model(self, runners(self.file, self.engine), threads, larger)

    def identity(self) -> dict[str, Any]:
        """What a resumed run compares.

        Float exports of the same weights agree. What was rounded depends on more, such as its calibration.
        """
        own = self.description
        adapter = self.adapter
        return {
            **{key: getattr(own, key) for key in ("width", "height", "precision", "sources", "input_type")},
            "suppression": own.suppression and own.suppression.to_dict(),
            "trained_with": own.trained_with,
            "recipe": own.recipe and own.recipe.digest(),
            "file_sha256": None if own.precision == "float32" else self.file.checksum(),
            "other_files_sha256": self.file.other_checksums(),
            "pixels": adapter and str(adapter.convention),
            "reading": adapter and f"{adapter.meaning}; {own.heads}",
            "bf16": self.bf16 or None,
            "best_class_only": own.output_kind.best_only,
            "tile_input": self.larger and (self.larger.description.width, self.larger.description.height),
        }


class Model:
    """Images are of the network's size, unless it takes encoded images. Its pickle is that of its spec."""

    def __init__(
        self,
        spec: ModelSpec,
        runner: Runner,
        threads: int | None = None,
        larger: "Model | None" = None,
        *,
        all_outputs: bool = False,
    ) -> None:
        self.spec = spec
        self.file = spec.file
        self.threads = threads
        self.larger = larger
        # A model that was converted in memory has the ends that suit its engine.
        stored = spec.file.description or spec.description
        self.description = replace(spec.description, layout=stored.layout, outputs=stored.outputs)
        self.runner = runner
        self._kind = self.description.output_kind
        self._roles = tuple(self._kind.tensors) if all_outputs else self._kind.essential
        if spec.adapter:
            self._roles = ()
        for name in map(self.description.node, self._roles):
            if not self.runner.has(name):
                raise ModelError(f"the output {name!r} is missing.", "`yoloconv inspect` lists the model's outputs.")

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelSpec.open, (self.spec, self.threads)

    @property
    def label(self) -> str:
        return self.file.label

    def prepare(self, callers: int) -> None:
        """Get ready for that many threads to call it at once."""
        for model in filter(None, (self, self.larger)):
            model.runner.prepare(callers)

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.description.width, self.description.height

    @property
    def fixed_batch(self) -> int | None:
        return self.runner.input.shape[0] if self.runner.input.shape else None

    def outputs(self, images: Sequence[InputImage]) -> Iterator[dict[str, Array]]:
        """Each image's outputs by role."""
        size = self.fixed_batch or len(images)
        names = {role: self.description.node(role) for role in self._roles}
        for start in range(0, len(images), size):
            group = images[start : start + size]
            batch = self.batch_of(group)
            arrays = self.runner.run(batch, list(names.values()))
            split = {role: self._kind.split(name, arrays[name], len(batch)) for role, name in names.items()}
            for number in range(len(group)):
                yield {role: array[number] for role, array in split.items()}

    def read(self, images: Sequence[InputImage]) -> Iterator[Sequence[Prediction]]:
        if adapter := self.spec.adapter:
            return ([adapter.read(arrays, as_rows=True)] for arrays in self._foreign_outputs(adapter, images))
        return map(self._kind.read, self.outputs(images))

    def read_above(self, images: Sequence[InputImage], threshold: float) -> Iterator[Prediction]:
        """One prediction for each image, which may lack the boxes that cannot score above the threshold."""
        if adapter := self.spec.adapter:
            return map(adapter.read, self._foreign_outputs(adapter, images))
        return (self._kind.read_above(arrays, threshold) for arrays in self.outputs(images))

    def trace(self, image: InputImage, names: Collection[str] | None) -> Mapping[str, Array]:
        """As `Runner.trace`, for one image."""
        batch = (
            self.spec.adapter.convention.apply(self.batch_of([image])) if self.spec.adapter else self.batch_of([image])
        )
        return {name: array[0] for name, array in self.runner.trace(batch, names).items() if array.ndim and len(array)}

    def _foreign_outputs(self, adapter: Adapter, images: Sequence[InputImage]) -> Iterator[dict[str, Array]]:
        return (run_one(self.runner, adapter.convention, np.asarray(image), adapter.table.names) for image in images)

    def batch_of(self, images: Sequence[InputImage]) -> Array:
        """A model with a fixed batch size gets the last image again until the batch is full."""
        return self.description.input_encoding.feed([*images, *[images[-1]] * ((self.fixed_batch or 0) - len(images))])

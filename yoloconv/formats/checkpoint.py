"""A trainer's checkpoint, for `inspect`."""

import math
from contextlib import suppress
from pathlib import Path

from yoloconv import signatures
from yoloconv.darknet.parser import parse
from yoloconv.errors import WeightsError
from yoloconv.formats.format import Format
from yoloconv.formats.summary import Details, Summary
from yoloconv.trainers.checkpoints import checkpoint_files, open_checkpoint


class _Checkpoint(Format):
    name, title = "checkpoint", "trainer's checkpoint"

    def recognises(self, start: bytes) -> bool:
        return signatures.is_hdf5(start) or signatures.is_pytorch(start)

    def summarize(self, path: Path, list_nodes: bool) -> Summary:
        size = sum(file.stat().st_size for file in checkpoint_files(path))
        with open_checkpoint(path) as checkpoint:
            details: Details = {"trained_with": checkpoint.port.name, "bytes": size, "fits": []}
            with suppress(WeightsError):
                name, cfg = checkpoint.stock()
                details["fits"] = [{"architecture": name, "classes": parse(cfg).classes}]
            found = checkpoint.convolutions
        if list_nodes:
            details["nodes"] = [
                {"name": each.name, "op": f"kernel {list(each.kernel.shape)}", "inputs": []} for each in found
            ]
        parameters = sum(math.prod(x.shape) for each in found for x in (each.kernel, *each.vectors.values()))
        return Summary(self.name, ops={"convolutional": len(found)}, parameters=parameters, details=details)


CHECKPOINT = _Checkpoint()

"""Paths, tolerances and small builders that the tests share."""

import itertools
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import yoloconv
from yoloconv.commands.verify.check import open_exactly
from yoloconv.darknet.parser import parse
from yoloconv.darknet.sections import read_cfg
from yoloconv.darknet.weights import write_weights
from yoloconv.engines.table import engine_for_file
from yoloconv.importing.identify import open_export
from yoloconv.models.model import Model, ModelSpec
from yoloconv.reference.synthetic import random_weights

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT / "tests" / "data"
PROBES = DATA / "probes"
FAULTS = DATA / "faults"
DEMO = ROOT / "weights" / "shapes.weights"
SAMPLES = ROOT / "weights" / "samples"
SHARED = Path(os.environ.get("YOLOCONV_TEST_DATA", ROOT.parent / "shared")).resolve()  # some tests change folder
SUFFIXES = (".pb", ".tflite", ".onnx")

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=f"other people's models and photos are not in {SHARED}")
on_windows = pytest.mark.skipif(sys.platform != "win32", reason="it needs Windows (`make check-windows`)")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")

# What the probes `lexing` and `conv_defaults` are made to provoke.
ODD_PROBES = ("is unknown to Darknet", "is repeated", "has no activation", "which Darknet reads as", "the unknown key")

# Darknet's recorded outputs are for the cfg beside the official yolov3-tiny, whose mask is not that of its training.
TINYS_MASK = "has another mask than|the boxes of head 1 .anchor 37,58"
NET = "[net]\nwidth=48\nheight=32\nchannels=3\n"
CONV = "[convolutional]\nfilters=8\nsize=3\nstride=2\npad=1\nbatch_normalize=1\nactivation=leaky\n"


def head(classes=3, anchors="6,8, 12,9", mask="0,1", extra=""):
    filters = len(mask.split(",")) * (5 + classes)
    return (
        f"[convolutional]\nfilters={filters}\nactivation=linear\n"
        f"[yolo]\nclasses={classes}\nnum={len(anchors.split())}\nanchors={anchors}\nmask={mask}\n{extra}"
    )


TINY = NET + CONV + CONV + head()


def probe(name):
    return PROBES / f"{name}.cfg", PROBES / f"{name}.weights"


def trained(name):
    return SHARED / "models" / name / f"{name}.weights"


def network_of(folder, text, name="model"):
    (folder / f"{name}.cfg").write_bytes(text if isinstance(text, bytes) else text.encode())
    return parse(read_cfg(folder / f"{name}.cfg"))


def make_model(folder, text=TINY, edit=None, name="model"):
    """Write a cfg and seeded weights, which `edit` may change first."""
    network = network_of(folder, text, name)
    weights = random_weights(network)
    if edit:
        edit(weights)
    write_weights(folder / f"{name}.weights", network, weights)
    return folder / f"{name}.cfg", folder / f"{name}.weights"


def write_seeded_weights(golden, path):
    random = np.random.RandomState(int(golden["seed"]))
    with path.open("wb") as file:
        file.write(np.array([0, 2, 0, 0, 0], "<i4").tobytes())
        for count, mean, spread in golden["plan"]:
            noise = np.frombuffer(random.bytes(2 * int(count)), "<i2").astype("<f4") / np.float32(32768)
            file.write((noise * np.float32(spread) + np.float32(mean)).tobytes())
    assert path.stat().st_size == golden["weights_bytes"]
    return path


def outputs_of(path, *images):
    """For each image, the model's outputs by role."""
    file = open_export(path)
    spec = ModelSpec(file, file.description, engine_for_file(file, None, verifying=True))
    return list(Model(spec, open_exactly(file), all_outputs=True).outputs(images))


def rows_of(folder, text, image, edit=None, suffix=".tflite"):
    (export,) = yoloconv.convert(*make_model(folder, text, edit), folder / f"model{suffix}")
    return outputs_of(export.path, image)[0]["detections"]


def assert_matches_darknet(values, golden, slack=1):
    """Within 1e-4 on scores and 1e-3 x (1 + |value|) on boxes; `slack` is 5 for the seeded stock networks."""
    if "probabilities" in golden:
        np.testing.assert_allclose(values, golden["probabilities"].ravel(), rtol=0, atol=1e-4 * slack)
        return
    if "row_index" in golden:
        assert len(values) == golden["row_count"]
        values = values[golden["row_index"]]
    rows = golden["rows"]
    assert values.shape == rows.shape
    np.testing.assert_allclose(values[:, 4:], rows[:, 4:], rtol=0, atol=1e-4 * slack, equal_nan=False)
    np.testing.assert_allclose(values[:, :4], rows[:, :4], rtol=1e-3 * slack, atol=1e-3 * slack, equal_nan=False)


def python(code, *arguments, cwd=None):
    """Run code in a new process, and return what it printed."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    environment = os.environ | {"PYTHONIOENCODING": "utf-8"}
    done = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=cwd, env=environment)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def copies(folder, *names, image=SAMPLES / "scene-1.jpg"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(image, folder / name)
    return folder


def files_in(folder):
    """Those that a user sees."""
    found = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return sorted(name for name in found if not name.startswith(".yoloconv."))


def stop_after(count):
    def progress(done, total):
        if done == count:
            raise KeyboardInterrupt

    return progress


def records(folder):
    return [json.loads(line) for line in (folder / "detections.jsonl").read_text().splitlines()]


def examples(count):
    """For a seeded property test. `make sweep` runs many more."""
    return settings(
        max_examples=count * int(os.environ.get("YOLOCONV_TEST_EXAMPLES", "1")),
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def printed_lines(cli, path):
    """The Python that `inspect` prints."""
    lines = cli("inspect", path).out.split("To run it in Python:\n\n")[1].splitlines()
    return textwrap.dedent("\n".join(itertools.takewhile(lambda line: line.startswith("    "), lines)))


@contextmanager
def informs(match):
    """As `pytest.warns`, for plain facts."""
    with mock.patch.object(logging.getLogger("yoloconv"), "info") as info:
        yield
    said = [call.args[1] for call in info.call_args_list]
    assert any(re.search(match, message) for message in said), said


def expects_warnings(*phrases):
    """Our warnings are errors in the tests. Those with one of these phrases belong to what this test does."""
    return pytest.mark.filterwarnings(f"ignore:(?s).*({'|'.join(phrases)}):yoloconv.errors.YoloconvWarning")

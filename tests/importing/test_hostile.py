"""Files that are made to hang, crash or grow, and randomly damaged ones. Each gets a quick, clear error."""

import os
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest

import yoloconv
from tests.helpers.checkpoints import save_h5, save_pt, state_dict
from tests.images.datasets.test_label_forms import Forms
from tests.support import SAMPLES, expects_warnings, make_model, python
from yoloconv.images.datasets.loader import read_dataset
from yoloconv.importing.loader import import_model
from yoloconv.importing.readers.containers import pytorch

_LIMITED = """
import resource, signal, sys, warnings, yoloconv
warnings.simplefilter("ignore")
for path in sys.argv[3:]:
    signal.alarm(30)
    try:
        eval(sys.argv[1], {"yoloconv": yoloconv, "path": path, "cfg": sys.argv[2] or None})
        print("read")
    except yoloconv.YoloconvError as error:
        print(repr(str(error)))
    except Exception as error:
        raise RuntimeError(path) from error
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""
CONVERT = "yoloconv.convert(cfg, path, path + '.out.onnx', verify=False, source_range=1 if 'onnx' in path else None)"
DETECT = "yoloconv.Detector(path, cfg=cfg, input_range=1)(yoloconv.DEMO_FOLDER / 'samples/scene-1.jpg')"


def outcomes(call, cfg, *paths):
    """In a process of its own, within 30 seconds each and 700 MB."""
    *said, peak_kb = python(_LIMITED, call, cfg, *paths).splitlines()
    assert int(peak_kb) < 700_000
    return said


@pytest.fixture
def model(tmp_path):
    return import_model(*make_model(tmp_path))


def zipped(path, data):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data.pkl", data)
    return path


PICKLES = {
    "deep": b"\x80\x02})" + b"\x85" * 400_000 + b"Ns.",
    "doubling": b"\x80\x02})" + b"2\x86" * 60 + b"Ns.",
    "doubling by the memo": b"\x80\x02})" + b"q\x00h\x00\x86" * 60 + b"Ns.",
    "sets": b"\x80\x04](" + b"\x8f" * 8_000_000 + b"e.",
}


def test_pickles(model, tmp_path):
    paths = [zipped(tmp_path / f"{name}.pt", data) for name, data in PICKLES.items()]
    assert all("than a checkpoint does" in said for said in outcomes(CONVERT, model.cfg.path, *paths))


def test_a_tensor_that_repeats_one_value():
    view = pytorch._View(pytorch._Storage("Float", "0", 1), 0, (200_000_000, 2), (0, 0))
    with pytest.raises(ValueError, match="outside its storage"):
        pytorch._values(view, lambda *_: bytes(4))


def test_a_wrong_checksum_where_no_tensor_reads(model, tmp_path):
    path = save_pt(state_dict(model), tmp_path / "m.pt")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(archive.namelist()[0].split("/")[0] + "/data/999", b"never read")
    path.write_bytes(path.read_bytes().replace(b"never read", b"NEVER READ"))
    with pytest.raises(yoloconv.WeightsError, match="wrong checksum"):
        yoloconv.inspect(path)


def test_hdf5(model, tmp_path):
    def with_kernel(name, **how):
        with h5py.File(save_h5(model, tmp_path / name), "a") as file:
            names = []
            file.visit(names.append)
            kernel = next(name for name in names if "kernel" in name)
            shape = file.pop(kernel).shape
            file.create_dataset(kernel, shape, **how)
        return tmp_path / name

    wide = with_kernel("wide.h5", dtype=np.dtype(("f4", (2_000_000,))))
    chunk = with_kernel("chunk.h5", dtype="f4", chunks=(140,) * 4, maxshape=(None,) * 4, compression="gzip")
    with h5py.File(deep := tmp_path / "deep.h5", "w") as group:
        for _ in range(2000):
            group = group.create_group("a")
    assert all("is damaged" in said for said in outcomes(CONVERT, model.cfg.path, wide, chunk, deep))


@pytest.fixture
def foreign(model, tmp_path):
    (export,) = yoloconv.convert(model.cfg.path, None, tmp_path / "m.onnx", outputs="raw", input_range=1, verify=False)
    stored = onnx.load(export.path)
    del stored.metadata_props[:]
    onnx.save(stored, export.path)
    return stored


def test_onnx_that_reads_itself_or_has_a_huge_batch(model, foreign, tmp_path):
    foreign.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 400_000
    onnx.save(foreign, tmp_path / "batch.onnx")
    assert "too large to run" in outcomes(DETECT, model.cfg.path, tmp_path / "batch.onnx")[0]
    foreign.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    last = [node for node in foreign.graph.node if node.op_type == "Conv"][-1].output[0]
    foreign.graph.node.append(onnx.helper.make_node("Identity", [last], [last]))
    onnx.save(foreign, tmp_path / "circle.onnx")
    assert "is damaged" in outcomes(CONVERT, model.cfg.path, tmp_path / "circle.onnx")[0]


def test_a_pipe_as_a_shard(tmp_path):
    (tmp_path / "ckpt.index").write_bytes(b"x")
    os.mkfifo(tmp_path / "ckpt.data-00000-of-00001")
    with pytest.raises(yoloconv.WeightsError, match="not a regular file"):
        yoloconv.inspect(tmp_path / "ckpt.index")


def damaged_copies(path, count):
    """With a few bytes changed, and some cut off."""
    random = np.random.default_rng(0)
    for number in range(count):
        data = np.fromfile(path, np.uint8)
        places = random.integers(len(data), size=random.integers(1, 4))
        data[places] = random.integers(256, size=len(places))
        copy = path.with_name(f"{number}-{path.name}")
        data[: places[0] if number % 10 == 0 else None].tofile(copy)
        yield copy


@pytest.mark.sweep
@pytest.mark.parametrize("kind", ["pt", "h5", "onnx", "tflite", "cfg"])
def test_damaged_models(kind, model, foreign, tmp_path):
    cfg = model.cfg.path
    calls = ["yoloconv.inspect(path, nodes='')", CONVERT]
    path = tmp_path / f"m.{kind}"
    if kind == "cfg":
        path, calls = Path(cfg), calls[:1]
    elif kind == "pt":
        save_pt(state_dict(model), path)
    elif kind == "h5":
        save_h5(model, path)
    elif kind == "onnx":
        calls.append(DETECT)
    else:
        yoloconv.convert(cfg, None, path)
    copies = list(damaged_copies(path, 600))
    for call in calls:
        assert len(set(outcomes(call, cfg, *copies))) > 5


@pytest.mark.sweep
def test_damaged_pickles(model, tmp_path):
    with zipfile.ZipFile(save_pt(state_dict(model), tmp_path / "m.pt")) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    main = next(name for name in entries if name.endswith("data.pkl"))
    (tmp_path / "data").write_bytes(entries[main])
    for copy in (copies := list(damaged_copies(tmp_path / "data", 1000))):
        data = copy.read_bytes()
        with zipfile.ZipFile(copy, "w") as archive:
            for name, own in (entries | {main: data}).items():
                archive.writestr(name, own)
    assert len(set(outcomes(CONVERT, model.cfg.path, *copies))) > 5


@pytest.mark.sweep
@expects_warnings("")
@pytest.mark.parametrize(
    ("form", "pattern"),
    [
        ("csv", "*.csv"),
        ("labelme", "*1.json"),
        ("voc_beside", "*1.xml"),
        ("coco", "*.json"),
        ("keras", "_a*"),
        ("poses_by_their_yaml", "*.yaml"),
        ("poses", "*1.txt"),
    ],
)
def test_damaged_labels(form, pattern, tmp_path):
    given = getattr(Forms(tmp_path / "set", SAMPLES, SAMPLES, list("abcdef")), form)()
    (path,) = (tmp_path / "set").rglob(pattern)
    refused = 0
    for copy in damaged_copies(Path(shutil.copy(path, tmp_path)), 600):
        copy.replace(path)
        try:
            read_dataset(given, None, 6)
        except yoloconv.YoloconvError:
            refused += 1
    assert refused > 100

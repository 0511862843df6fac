"""Which engine runs a model, and a `Detector` in other threads and processes."""

import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

import yoloconv
from tests.support import (
    DEMO,
    SAMPLES,
    SUFFIXES,
    python,
)
from yoloconv.engines.table import ENGINES

SCENES = sorted(SAMPLES.glob("*.jpg"))
NAMES = {".pb": "TensorFlow", ".tflite": "LiteRT", ".onnx": "ONNX Runtime"}


def same(one, other):
    np.testing.assert_array_equal(one.class_ids, other.class_ids)
    np.testing.assert_allclose(one.scores, other.scores, atol=1e-4)
    np.testing.assert_allclose(one.boxes_xyxy, other.boxes_xyxy, atol=0.01)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_goes_to_its_formats_engine_whatever_its_name(suffix, demo_exports, tmp_path):
    assert yoloconv.Detector(shutil.copy(demo_exports[suffix], tmp_path / "model.bin")).engine == NAMES[suffix]


@pytest.mark.parametrize(
    ("driver", "with_gpu", "missing", "engine"),
    [
        (False, ["onnxruntime", "tensorflow"], [], "ONNX Runtime"),
        (False, ["tensorflow"], ["onnxruntime"], "LiteRT"),
        (True, [], ["onnxruntime"], "LiteRT"),
        (True, ["onnxruntime", "tensorflow"], [], "ONNX Runtime"),
        (True, ["tensorflow"], [], "TensorFlow"),
        (True, ["onnxruntime", "tensorflow"], ["onnxruntime"], "TensorFlow"),
    ],
)
def test_darknet_files_go_to_an_engine_that_sees_a_gpu(driver, with_gpu, missing, engine, demo_detector, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: driver and name == "nvidia-smi")
    for name, row in ENGINES.items():
        if row.uses_gpu:
            monkeypatch.setattr(row.load(), "sees_gpu", lambda name=name: name in with_gpu)
        monkeypatch.setitem(ENGINES, name, replace(row, packages=("no_such_package",)) if name in missing else row)
    detector = yoloconv.Detector(DEMO)
    copy = pickle.loads(pickle.dumps(detector))
    assert detector.engine == copy.engine == engine
    same(copy(SCENES[1]), demo_detector(SCENES[1]))


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("provider", ["CUDAExecutionProvider", "MIGraphXExecutionProvider"])
def test_a_gpu_provider_that_is_only_compiled_in_is_not_taken_for_a_gpu(provider, demo_exports, monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [provider, "CPUExecutionProvider"])
    assert not ENGINES["onnxruntime"].load().sees_gpu()
    with pytest.warns(yoloconv.YoloconvWarning, match=f"could not start {provider}, so it runs on the CPU"):
        yoloconv.Detector(demo_exports[".onnx"])


@pytest.mark.parametrize("name", ["m.pb", "m.tflite", "m.onnx", "served"])
def test_a_pickled_detector_needs_no_file(name, tmp_path):
    folder = tmp_path / "gone"
    yoloconv.convert(DEMO, None, folder / name, format="savedmodel", verify=False)
    (folder / "n.names").write_text("\n".join("abcdef"))
    detector = yoloconv.Detector(folder / name, names=folder / "n.names", threshold=0.9, resize="letterbox")
    (tmp_path / "in").write_bytes(pickle.dumps(detector))
    wanted = detector(SCENES[1])
    shutil.rmtree(folder)
    code = "import pickle, sys; d = pickle.load(open('in', 'rb')); pickle.dump((d, d(sys.argv[1])), open('out', 'wb'))"
    python(code, SCENES[1], cwd=tmp_path)
    returned, found = pickle.loads((tmp_path / "out").read_bytes())
    same(found, wanted)
    assert returned.description == detector.description
    assert len(found) > 0
    assert set(found.names) <= set("abcdef")


def test_a_file_that_was_replaced_is_not_pickled_as_the_old_one(tmp_path):
    detector = yoloconv.Detector(yoloconv.convert(DEMO, None, tmp_path / "m.onnx", verify=False)[0].path)
    yoloconv.convert(DEMO, None, tmp_path / "m.onnx", size=64, verify=False)
    with pytest.raises(yoloconv.ModelError, match="has changed since it was opened"):
        pickle.dumps(detector)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_one_detector_serves_several_threads(suffix, demo_exports):
    detector = yoloconv.Detector(demo_exports[suffix])
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(detector, SCENES * 4))
    for found, alone in zip(together, detector.detect_batch(SCENES) * 4, strict=True):
        same(found, alone)


def test_onnx_runtimes_telemetry_is_off_before_it_loads():
    code = """
import os, sys
del os.environ["ORT_DISABLE_TELEMETRY"]
class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
            os._exit(0)
sys.meta_path.insert(0, Watch())
import yoloconv.engines.onnxruntime
"""
    assert python(code) == "1\n"


def test_a_gpu_driver_does_not_bring_tensorflow_in(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    code = "import sys, yoloconv; yoloconv.Detector(sys.argv[1], engine='onnxruntime'); print(*sys.modules)"
    assert not {"tensorflow", "keras"} & set(python(code, DEMO).split())


def test_a_forked_process_gets_an_error_from_tensorflow(demo_exports):
    code = """
import multiprocessing, sys, yoloconv
detector = yoloconv.Detector(sys.argv[1])
detector(sys.argv[2])
def inherited(path):
    return detector(path)
with multiprocessing.get_context("fork").Pool(1) as pool:
    for function in (inherited, detector):
        try:
            pool.apply_async(function, sys.argv[2:]).get(60)
        except yoloconv.ModelError as error:
            print(error)
"""
    assert python(code, demo_exports[".pb"], SAMPLES / "scene-1.jpg").count("was forked") == 2

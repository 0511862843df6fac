"""Each command and format, in a folder whose name has a space and letters from outside any one code page."""

import json
import shutil
import tempfile
from unittest import mock

import av
import numpy as np
import pytest

import yoloconv
from tests.helpers.cameras import Camera
from tests.helpers.checkpoints import keras_variables, save_h5, save_pt, save_tf2, state_dict
from tests.support import (
    DEMO,
    FAULTS,
    SAMPLES,
    SHARED,
    assert_matches_darknet,
    files_in,
    needs_shared,
    outputs_of,
    printed_lines,
    probe,
    records,
    trained,
)
from yoloconv.engines.runner import EngineOptions
from yoloconv.engines.table import open_runner
from yoloconv.files import sha256_of
from yoloconv.images.image_files import read_image
from yoloconv.importing.downloads import OFFICIAL, OfficialFile
from yoloconv.importing.identify import open_export
from yoloconv.importing.loader import import_model

pytestmark = pytest.mark.portable

NAME = "José 猫"
NAMES = ["círculo", "正方形", "треугольник", "a & b", "50%", "con"]
FORMATS = {"m.pb": "pb", "m.tflite": "tflite", "m.onnx": "onnx", "m.keras": "keras", "saved": "savedmodel"}


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The working folder. The temporary one is in it, as in a user's profile."""
    folder = tmp_path / NAME
    shutil.copytree(SAMPLES, folder / "fotos ñ")
    for suffix in (".cfg", ".weights", ".names"):
        shutil.copy(DEMO.with_suffix(suffix), folder / f"é{suffix}")
    (folder / "Temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder / "Temp"))
    monkeypatch.chdir(folder)
    yield folder
    assert list(folder.rglob(".yoloconv.????????????????")) == []


def run(cli, *arguments):
    done = cli(*arguments)
    assert done.status == 0, done.err
    return done.out


def write_clip(path, frames):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", 25, {"crf": "10"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("name", FORMATS)
def test_each_format(name, home, cli):
    model = home / name
    images = home / "fotos ñ"
    assert "all 10647 boxes" in run(cli, "convert", home / "é.weights", "-o", model, "--format", FORMATS[name])
    run(cli, "verify", model, "--weights", "é.weights")
    assert "44 objects on 8 images" in run(cli, "compare", model, "é.weights", images)
    exec(printed_lines(cli, model), made := {})
    assert len(made["outputs"]) == 2
    assert "gave the same 7 objects" in run(cli, "example", model, "-o", "app ü", "--images", images / "scene-1.jpg")


@pytest.mark.parametrize("suffix", [".pb", ".tflite", ".onnx"])
def test_each_engine_gives_darknets_rows(suffix, home):
    cfg, weights = probe("sam")
    golden = np.load(cfg.with_suffix(".npz"))
    for _ in range(2):  # the second time replaces a file that has been run
        yoloconv.convert(cfg, weights, home / f"m{suffix}")
        detector = yoloconv.Detector(home / f"m{suffix}")
        detector(golden["image"])
    assert_matches_darknet(outputs_of(home / f"m{suffix}", golden["image"])[0]["detections"], golden)


@pytest.mark.parametrize("suffix", [".tflite", ".onnx"])
def test_int8(suffix, home, cli):
    options = "--size", 160, "--quantize", "int8", "--calibration", "fotos ñ/*.jpg"
    assert "int8" in run(cli, "convert", "é.weights", *options, "-o", home / f"m{suffix}")


def test_every_kind_of_result_and_a_second_run(home, cli):
    (home / "é.names").write_text("\r\n".join(NAMES), "utf-8-sig", newline="")
    formats = "--format", "darknet,coco,yolo,csv,voc,dataset"
    command = "detect", "é.weights", "fotos ñ", "-o", home / "out ø", "--crops", *formats
    run(cli, *command)
    first = records(home / "out ø")
    assert {found["name"] for record in first for found in record["detections"]} == set(NAMES)
    written = files_in(home / "out ø")
    assert {name.split("/")[1] for name in written if name.startswith("crops/")} == {*NAMES[:5], "_con"}
    for again in ("--resume", "--overwrite"):
        run(cli, *command, again)
        assert files_in(home / "out ø") == written
    run(cli, *command)
    assert records(home / "out ø") == records(home / "out ø/earlier/1") == first
    assert json.loads(run(cli, "eval", "é.weights", "out ø/dataset/data.yaml", "--json"))["map50"] > 0.99


def test_video(home, cli):
    scene = read_image(SAMPLES / "scene-1.jpg")
    clip = write_clip(home / "vídeo 1.mp4", [scene] * 3)
    run(cli, "detect", "é.weights", clip, "-o", "out")
    wanted = sorted(yoloconv.Detector(DEMO, threshold=0.6)(scene).names)
    for record in records(home / "out"):
        assert sorted(found["name"] for found in record["detections"] if found["score"] > 0.6) == wanted
    with av.open(str(home / "out/pictures/vídeo 1.mp4")) as copy:
        assert len(list(copy.decode(video=0))) == len(records(home / "out")) == 3


def test_a_video_whose_tags_are_not_utf8(home, cli):
    with av.open("a.mkv", "w") as container:
        container.metadata["title"] = "CAMERA"
        stream = container.add_stream("mpeg4", 25, width=64, height=48)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((48, 64, 3), np.uint8), format="rgb24")))
        container.mux(stream.encode())
    data = (home / "a.mkv").read_bytes()
    assert b"CAMERA" in data
    (home / "a.mkv").write_bytes(data.replace(b"CAMERA", "カメラ".encode("shift_jis")))
    assert "1 image" in run(cli, "detect", "é.weights", "a.mkv", "-o", "out")


def test_eval_takes_a_glob_and_writes_its_report(home, cli):
    backup = home / "backup [1]"
    backup.mkdir()
    for name in ("é_1000.weights", "é_2000.weights"):
        shutil.copy(DEMO, backup / name)
    command = "eval", backup / "*.weights", "fotos ñ", "--cfg", "é.cfg", "--names", "é.names"
    listed = json.loads(run(cli, *command, "--json", "--report", "informe é.html"))
    assert [entry["model"] for entry in listed] == [str(path) for path in sorted(backup.iterdir())]
    assert min(entry["map50"] for entry in listed) > 0.9
    assert "é_2000.weights" in (home / "informe é.html").read_text("utf-8")
    done = cli("eval", "é.weights", backup / "*.pt", "fotos ñ")
    assert done.status == 2
    assert "no file matches this pattern" in done.err


@pytest.mark.parametrize("name", ["a.h5", "a.pt", "run", "run [2]"])
def test_checkpoints(name, home, cli, monkeypatch):
    monkeypatch.setattr("os.symlink", mock.Mock(side_effect=OSError("on Windows, this needs a privilege")))
    model = import_model("é.weights", None)
    trainer = {"a.h5": "keras-yolo3", "a.pt": "ultralytics"}.get(name, "yolov3-tf2")
    if name == "a.h5":
        save_h5(model, home / name)
    elif name == "a.pt":
        save_pt({"model": state_dict(model)}, home / name)
    else:
        save_tf2(keras_variables(model), "saved/ckpt", nested=True)  # on Windows, it writes only to ASCII paths
        shutil.move("saved", name)
    run(cli, "convert", "é.cfg", home / name, "--trained-with", trainer, "--resize", "stretch", "-o", "m.onnx")
    run(cli, "compare", "m.onnx", "é.weights", "fotos ñ")


def test_a_saved_model_with_variables(home):
    shutil.copytree(FAULTS / "graphs/times-three", home / "saved")
    runner = open_runner(open_export(home / "saved"), EngineOptions(1))
    assert (runner.run(np.ones((1, 4, 4, 3), np.float32), ["y"])["y"] == 3).all()


def test_the_lines_for_opencv(home, cli):
    run(cli, "convert", "é.weights", "--for", "opencv", "-o", home / "m.onnx")
    exec(printed_lines(cli, home / "m.onnx"), made := {})
    assert sum(map(len, made["outputs"])) == 10647


def test_download(home, cli, monkeypatch):
    shutil.copy(DEMO, home / "yolov3.weights")
    monkeypatch.setitem(OFFICIAL, "yolov3", OfficialFile(DEMO.stat().st_size, sha256_of(DEMO), ()))
    run(cli, "download", "yolov3", "--mirror", home.as_uri(), "-o", "caché")
    assert (home / "caché/yolov3.weights").read_bytes() == DEMO.read_bytes()


def test_a_stream(home, cli):
    with Camera("http") as camera:
        run(cli, "detect", "é.weights", camera.url(), "--max-frames", 2, "-o", "out")
    assert [len(record["detections"]) for record in records(home / "out")] == [7, 7]
    (recording,) = (home / "out/pictures").iterdir()
    with av.open(str(recording)) as copy:
        assert len(list(copy.decode(video=0))) == 2


def test_darknets_files_have_the_same_bytes_on_every_system(home, cli):
    run(cli, "convert", "é.weights", "--classes", "circle", "-o", "uno.weights")
    assert (home / "uno.names").read_bytes() == b"circle\n"
    assert b"\r" not in (home / "uno.cfg").read_bytes()


def test_optimize_and_inspect(home, cli):
    shutil.copy(FAULTS / "graphs/frozen-in-tf1.15.pb", home / "in.pb")
    run(cli, "optimize", home / "in.pb", "--set", "training=false", "-o", home / "out.pb")
    assert sum(yoloconv.inspect(home / "out.pb").ops.values()) < sum(yoloconv.inspect(home / "in.pb").ops.values())


def test_the_example_program_takes_a_glob(home, cli, capsys):
    run(cli, "convert", "é.weights", "-o", "m.onnx")
    run(cli, "example", "m.onnx", "-o", "app")
    program = {"__file__": str(home / "app/detect.py"), "__name__": "detect"}
    exec((home / "app/detect.py").read_text("utf-8"), program)
    assert program["main"](["fotos ñ/*.jpg"]) == 0
    (home / "printed.jsonl").write_text(capsys.readouterr().out, "utf-16")  # as PowerShell's > saves it
    assert "44 objects on 8 images" in run(cli, "compare", "m.onnx", "printed.jsonl", "fotos ñ")


@needs_shared
def test_a_real_model_finds_darknets_objects(home, cli):
    weights = trained("yolov4-tiny")
    wanted = json.loads(weights.with_name("detections.json").read_text())
    dog = read_image(SHARED / "photos/dog.jpg")
    clip = write_clip(home / "dog.mp4", [dog] * 2)
    run(cli, "convert", weights, "-o", home / "m.pb", "-o", home / "m.tflite", "-o", home / "m.onnx")
    for name in ("m.pb", "m.tflite", "m.onnx"):
        run(cli, "detect", home / name, *(SHARED / "photos" / photo for photo in wanted), clip, "-o", "out")
        *photos, _, frame = records(home / "out")
        for record, by_mode in zip(photos, wanted.values(), strict=True):
            ours = sorted((found["class_id"], found["score"]) for found in record["detections"])
            theirs = sorted((found["class_id"], found["score"]) for found in by_mode["stretch"])
            np.testing.assert_allclose(ours, theirs, atol=1e-3)
        assert {"dog", "bicycle", "truck"} <= {found["name"] for found in frame["detections"]}

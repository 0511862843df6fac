"""A live recording cannot be made again, so nothing may lose it."""

import resource
import signal
import socket
import subprocess
import sys
import time

import pytest

import yoloconv
from tests.helpers.cameras import SCENE, Camera
from tests.images.test_live import frame_times, video_in
from tests.support import expects_warnings, files_in, records
from yoloconv.images import connection


def recording(model, camera, folder, limit=None):
    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        if limit:
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    command = [sys.executable, "-m", "yoloconv", "detect", model, camera.url(), "-o", folder, "--json"]
    return subprocess.Popen([*command, "--format", "csv"], stdout=subprocess.PIPE, preexec_fn=prepare)


def test_a_full_disk(demo_exports, tmp_path):
    with Camera("http") as camera, recording(demo_exports[".tflite"], camera, tmp_path, 51_200) as process:
        process.communicate(timeout=60)
    assert process.returncode == 2
    found = records(tmp_path)
    assert 0 < len(found) - 2 <= len(frame_times(video_in(tmp_path))) <= len(found) + 1
    assert len((tmp_path / "detections.csv").read_text().splitlines()) == 1 + sum(len(r["detections"]) for r in found)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGHUP])
def test_a_signal_and_then_another_run(stop, demo_exports, demo_detector, tmp_path):
    with Camera("http") as camera, recording(demo_exports[".tflite"], camera, tmp_path) as process:
        for _ in range(40):
            process.stdout.readline()
        for _ in range(2):  # a dropped SSH session sends two
            process.send_signal(stop)
            time.sleep(0.01)
        process.communicate(timeout=60)
    found, frames = records(tmp_path), len(frame_times(video_in(tmp_path)))
    if stop == signal.SIGHUP:
        assert (process.returncode, frames) == (0, len(found))
        assert (tmp_path / "detections.csv").exists()
    assert frames >= len(found) - 2 >= 38
    yoloconv.detect(demo_detector, SCENE, tmp_path)
    kept = tmp_path / "earlier/1"
    assert (records(kept), len(frame_times(video_in(kept)))) == (found, frames)


def test_the_same_command_again_and_again(demo_detector, tmp_path):
    def contents(folder):
        return {name: (folder / name).read_bytes() for name in files_in(folder) if "earlier" not in name}

    runs = []
    with Camera("http") as camera:
        for frames in (2, 3, 4):
            yoloconv.detect(demo_detector, camera.url(), tmp_path, formats=["csv", "yolo"], max_frames=frames)
            runs.append(contents(tmp_path))
    assert [contents(tmp_path / f"earlier/{number}") for number in (1, 2)] == runs[:2]
    assert len(records(tmp_path)) == 4


def test_a_fault_in_the_callers_code(demo_detector, tmp_path):
    with Camera("http") as camera, pytest.raises(ZeroDivisionError):
        yoloconv.detect(
            demo_detector, camera.url(), tmp_path, formats=["csv"], on_record=lambda r: 1 / (r["frame"] < 3)
        )
    assert len(frame_times(video_in(tmp_path))) == len(records(tmp_path))
    assert (tmp_path / "detections.csv").exists()


@expects_warnings("Connecting again", "did not come back")
@pytest.mark.parametrize(
    ("scheme", "change"),
    [("http", ("jpeg", b"")), ("http", ("jpeg", b"\xff\xd8 broken")), ("rtsp", ("is_silent", True))],
)
def test_a_camera_without_whole_frames_counts_as_lost(scheme, change, demo_detector, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "_SILENCE_SECONDS", 2)
    changed = []

    def spoil(_):
        setattr(camera, *change)
        changed.append(time.monotonic())

    with Camera(scheme) as camera:
        run = yoloconv.detect(demo_detector, camera.url(), tmp_path, reconnect=0.1, on_record=spoil)
        assert "did not come back" in run.failures[0]
        assert time.monotonic() - changed[0] < 4


def test_a_server_that_never_answers(demo_detector, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "_OPEN_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(yoloconv.ImageError, match="no answer in time"):
        yoloconv.detect(demo_detector, f"rtsp://127.0.0.1:{mute.getsockname()[1]}/live", tmp_path)

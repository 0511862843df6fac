"""URLs and cameras, against real servers on loopback."""

import json
import signal
import subprocess
import sys
import time
import traceback
from contextlib import closing
from datetime import UTC, datetime
from itertools import pairwise

import av
import cv2
import pytest

import yoloconv
from tests.helpers.cameras import SCENE, Camera
from tests.support import SAMPLES, copies, expects_warnings, files_in, records, stop_after
from yoloconv.passwords import without_passwords

SECRET = "hunter2"
both = pytest.mark.parametrize("scheme", ["http", "rtsp"])


def frame_times(path):
    with av.open(str(path)) as container:
        return [frame.time for frame in container.decode(video=0)]


def video_in(folder):
    (path,) = (folder / "pictures").iterdir()
    return path


@pytest.fixture
def clip(tmp_path):
    """Ten frames of the scene, at 10 a second."""
    pixels = cv2.imread(str(SCENE))
    with av.open(str(tmp_path / "clip.mp4"), "w", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("h264", 10)
        stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
        for frame in [*(av.VideoFrame.from_ndarray(pixels, format="bgr24") for _ in range(10)), None]:
            container.mux(stream.encode(frame))
    return tmp_path / "clip.mp4"


@both
def test_a_frame_limit_leaves_whole_files_without_the_password(scheme, cli, demo_exports, demo_detector, tmp_path):
    with Camera(scheme, login=f"admin:{SECRET}") as camera:
        options = "--max-frames", 6, "--stride", 2, "--json", "--format", "csv,yolo,coco,darknet"
        status, out, err = cli(
            "detect", demo_exports[".tflite"], camera.url(f"live?token={SECRET}"), "-o", tmp_path, *options
        )
    found = records(tmp_path)
    assert status == 0
    assert list(map(json.loads, out.splitlines())) == found
    assert "6 images" in err
    assert [record["last_frame"] for record in found] == [False] * 5 + [True]
    assert found[-1]["frame"] == 2 * (5 + sum(record["dropped"] for record in found))
    assert found[0]["image"] == f"{scheme}://***@127.0.0.1:{camera.port}/live?token=***"
    assert abs((datetime.now(UTC) - datetime.fromisoformat(found[0]["time"])).total_seconds()) < 60
    for record in found:
        assert sorted(entry["name"] for entry in record["detections"]) == sorted(demo_detector(SCENE).names)
    seconds = [record["seconds"] - found[0]["seconds"] for record in found]
    times = frame_times(video_in(tmp_path))
    assert [time - times[0] for time in times] == pytest.approx(seconds, abs=0.002)
    everything = [out, err, *files_in(tmp_path)]
    everything += [path.read_text("latin-1") for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(SECRET in text for text in everything)


@both
def test_a_restart_in_mid_stream(scheme, demo_detector, tmp_path):
    cameras, seen = [Camera(scheme)], []

    def restart(record):
        seen.append(record)
        if len(seen) == 3:
            cameras[0].server_close()
            time.sleep(1.2)
            cameras.append(Camera(scheme, cameras[0].port))

    with pytest.warns(yoloconv.YoloconvWarning, match="Connecting again"):
        run = yoloconv.detect(demo_detector, cameras[0].url(), tmp_path, max_frames=30, on_record=restart)
    cameras[1].server_close()
    assert (run.images, run.failures, records(tmp_path)) == (30, (), seen)
    assert all(a["frame"] < b["frame"] and a["seconds"] < b["seconds"] for a, b in pairwise(seen))
    assert max(b["seconds"] - a["seconds"] for a, b in pairwise(seen)) > 0.8
    assert len(frame_times(video_in(tmp_path))) == 30


@expects_warnings("Connecting again", "did not come back")
def test_a_source_that_stays_away_keeps_its_results_and_is_a_failure(demo_detector, tmp_path):
    camera = Camera("http")
    run = yoloconv.detect(demo_detector, camera.url(), tmp_path, reconnect=1, on_record=lambda _: camera.server_close())
    assert "did not come back within 1 seconds" in run.failures[0]
    assert len(frame_times(video_in(tmp_path))) == len(records(tmp_path)) == run.images > 0
    before = records(tmp_path)
    with pytest.raises(yoloconv.UsageError, match="holds a live source's results"):
        yoloconv.detect(demo_detector, SCENE, tmp_path, resume=True)
    assert records(tmp_path) == before


def test_a_slow_reader_gets_fresh_frames_and_a_count_of_the_rest(demo_detector):
    with Camera("http", rate=50) as camera:
        with closing(yoloconv.stream(demo_detector, camera.url(), workers=1)) as results:
            seen = []
            for _, result in zip(range(8), results, strict=False):
                seen.append(result)
                lag = (datetime.now(UTC) - result.time).total_seconds()
                time.sleep(0.4)
        assert lag < 1.5  # without dropping it would be 2.6
        assert sum(result.dropped for result in seen) == seen[-1].frame - 7 > 20
        deadline = time.monotonic() + 10
        while camera.viewers and time.monotonic() < deadline:
            time.sleep(0.05)
        assert camera.viewers == 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_results_flow_out_until_ctrl_c(stop, demo_exports, tmp_path):
    with Camera("rtsp") as camera:
        command = [sys.executable, "-m", "yoloconv", "detect", demo_exports[".tflite"], camera.url(), "-o", tmp_path]
        with subprocess.Popen(
            [*command, "--json", "--format", "csv"],
            stdout=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),  # a background job ignores it
        ) as process:
            printed = [process.stdout.readline() for _ in range(5)]
            process.send_signal(stop)
            printed += process.stdout.readlines()
    assert process.returncode == 0
    assert list(map(json.loads, printed)) == records(tmp_path)
    assert len(frame_times(video_in(tmp_path))) == len(printed)
    assert (tmp_path / "detections.csv").exists()


def test_two_cameras_and_a_file(demo_detector, tmp_path):
    with Camera("http") as first, Camera("rtsp") as second:
        (tmp_path / "list.txt").write_text(f"{first.url()}\n{SCENE}\n{second.url()}\n")
        yoloconv.detect(demo_detector, tmp_path / "list.txt", tmp_path / "out", max_frames=5)
    images = [record["image"] for record in records(tmp_path / "out")]
    assert sorted(images) == sorted([first.url(), second.url()] * 5 + [str(SCENE)])
    assert [len(frame_times(path)) for path in (tmp_path / "out").glob("pictures/*.mp4")] == [5, 5]


@expects_warnings("cannot be opened")
def test_files_behind_urls_give_what_they_give_on_disk(demo_detector, clip, tmp_path):
    def results(folder):
        return [
            {key: record.get(key) for key in ("frame", "seconds", "time", "detections")} for record in records(folder)
        ]

    cv2.imwrite(str(png := tmp_path / "a.png"), cv2.imread(str(SCENE)))
    paths = {"scene.jpg": SCENE, "clip.mp4": clip, "snapshot": png}
    yoloconv.detect(demo_detector, paths.values(), tmp_path / "disk")
    with Camera("http", files={name: path.read_bytes() for name, path in paths.items()}) as server:
        run = yoloconv.detect(demo_detector, map(server.url, [*paths, "gone.jpg"]), tmp_path / "web")
    assert results(tmp_path / "web") == results(tmp_path / "disk")
    assert (run.images, len(run.failures)) == (12, 1)
    assert "404" in run.failures[0]


@both
def test_a_wrong_password_is_named_but_not_shown_and_costs_no_earlier_results(scheme, demo_detector, tmp_path):
    yoloconv.detect(demo_detector, SCENE, tmp_path)
    with Camera(scheme, login="admin:other") as camera, pytest.raises(yoloconv.ImageError, match="401") as caught:
        yoloconv.detect(demo_detector, camera.url(login=f"admin:{SECRET}"), tmp_path)
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    assert len(records(tmp_path)) == 1


def test_no_misplaced_url_shows_its_password(cli, demo_exports, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url, model = f"rtsp://admin:{SECRET}@127.0.0.1:1/live", demo_exports[".tflite"]
    for arguments in (
        [url],
        ["detect", url, SCENE],
        ["detect", model, url.replace("rtsp", "rstp")],
        ["detect", model, url.replace("//", "/")],
        ["detect", model, SCENE, "--stride", url],
        ["eval", model, url],
        ["inspect", model, url],
    ):
        status, out, err = cli(*arguments)
        assert status == 2
        assert "***@" in err
        assert SECRET not in out + err


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("rtsp://me:p@ss/w#rd?@cam:554/1", "rtsp://***@cam:554/1"),
        ("rtsp://me:two words@cam/1: failed.", "rtsp://***@cam/1: failed."),
        ("http://me@example.org:x@cam/", "http://***@cam/"),
        ("http://cam/v.cgi?user=me&pwd=x1&rate=2: failed.", "http://cam/v.cgi?user=me&pwd=***&rate=2: failed."),
        ("https://TOKEN@host/a.jpg", "https://***@host/a.jpg"),
        ("rtmp://host/live2/abcd-efgh-ijkl-mnop-qrst", "rtmp://host/live2/***"),
        ("rtmp://host/app/live_1234_Ab3dE5fG7h", "rtmp://host/app/***"),
        ("rtsps://host:7441/aB3dE5fG7hI9jK1l?enableSrtp", "rtsps://host:7441/***?enableSrtp"),
        ("https://host/3f2a9c10-77de-4b1e-a2c4-0d9e8f7a6b5c/index.m3u8", "https://host/***/index.m3u8"),
        *((url, url) for url in ("rtsp://cam/h264Preview_01_main", "http://cam/IMG_20240101_120000.jpg")),
        ("rtsp://cam/user=me&password=x1&channel=1", "rtsp://cam/user=me&password=***&channel=1"),
        ("rtsp://a:x@one/ rtsp://b:y@two/", "rtsp://***@one/ rtsp://***@two/"),
        ("rtsp://cam:554/live", "rtsp://cam:554/live"),
        ("C:/photos/key=a@2x.png is empty", "C:/photos/key=a@2x.png is empty"),
    ],
)
def test_passwords_as_people_write_them(given, shown):
    assert without_passwords(given) == shown


@expects_warnings("Connecting again", "held a live source's results")
def test_a_camera_by_its_number(demo_detector, clip, tmp_path, monkeypatch):
    """No test machine has a camera, so OpenCV is handed a file in its place."""
    asked, capture = [], cv2.VideoCapture
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cv2, "VideoCapture", lambda number: asked.append(number) or capture(str(clip) * (number == 1)))
    yoloconv.detect(demo_detector, "1", "out", progress=stop_after(1))
    assert sorted(entry["name"] for entry in records(tmp_path / "out")[0]["detections"]) == sorted(
        demo_detector(SCENE).names
    )
    assert "pictures/camera-1.mp4" in files_in(tmp_path / "out")
    with pytest.raises(yoloconv.ImageError, match="no camera that can be opened"):
        yoloconv.detect(demo_detector, 2, "out")
    copies(tmp_path / "3", "a.jpg")
    assert yoloconv.detect(demo_detector, "3", "out").images == 1
    assert set(asked) == {1, 2}


def test_stride_and_limit_on_a_file(demo_detector, clip, tmp_path):
    reports = []
    yoloconv.detect(
        demo_detector, [clip, SCENE], tmp_path / "out", stride=4, progress=lambda *both: reports.append(both)
    )
    found = [(record["frame"], record["seconds"], record["last_frame"]) for record in records(tmp_path / "out")[:3]]
    assert found == [(0, 0, False), (4, 0.4, False), (8, 0.8, True)]
    assert frame_times(tmp_path / "out/pictures" / records(tmp_path / "out")[0]["output_name"]) == [0, 0.4, 0.8]
    assert reports == [(1, 4), (2, 4), (3, 4), (4, 4)]
    with pytest.raises(yoloconv.UsageError, match="differed in: stride"):
        yoloconv.detect(demo_detector, [clip, SCENE], tmp_path / "out", resume=True)
    assert [result.frame for result in yoloconv.stream(demo_detector, clip, stride=3, max_frames=2)] == [0, 3]


def test_the_generator_over_files(demo_detector, tmp_path):
    for result in yoloconv.stream(demo_detector, SAMPLES):
        assert list(result.detections) == list(demo_detector(result.image)) == list(demo_detector(result.source))
    (tmp_path / "bad.jpg").write_text("no picture")
    with pytest.raises(yoloconv.ImageError, match="bad.jpg"):
        list(yoloconv.stream(demo_detector, [tmp_path / "bad.jpg", SCENE]))
    with pytest.warns(yoloconv.YoloconvWarning, match="skipped"):
        assert len(list(yoloconv.stream(demo_detector, [tmp_path / "bad.jpg", SCENE], skip_unreadable=True))) == 1


def test_a_key_in_the_path_is_in_no_result_and_keeps_images_apart(demo_detector, tmp_path):
    keys = "aB3dE5fG7hI9jK1l", "zY8xW6vU4tS2rQ0p"
    with Camera("http", files={f"{key}.jpg": SCENE.read_bytes() for key in keys}) as camera:
        for key in keys:
            yoloconv.detect(demo_detector, camera.url(f"{key}.jpg"), tmp_path, resume=True)
    written = f"{records(tmp_path)} {files_in(tmp_path)}"
    assert len(records(tmp_path)) == 2
    assert not any(key in written for key in keys)

"""Images and videos as cameras save them."""

import io
import os
import shutil
import sys

import av
import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

import yoloconv
from tests.support import FAULTS, SAMPLES, copies, expects_warnings, files_in, outputs_of, probe, python, records
from yoloconv.images.image_files import read_image
from yoloconv.images.video import VideoReader

SCENE = SAMPLES / "scene-1.jpg"
IMAGES, VIDEOS = FAULTS / "pictures", FAULTS / "videos"


@pytest.fixture(scope="module")
def quick():
    return yoloconv.Detector(probe("sam")[1], threshold=1)


def write_video(path, codec="mpeg4", frames=50, size_wh=(64, 48), pixel_format="yuv420p", **options):
    random = np.random.default_rng(0)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 25)
        stream.codec_context.width, stream.codec_context.height = size_wh
        stream.codec_context.pix_fmt = pixel_format
        for _ in range(frames):
            pixels = random.integers(0, 256, (*size_wh[::-1], 3), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return path


def times_of(path):
    with av.open(str(path)) as container:
        times = np.array([frame.time for frame in container.decode(video=0)])
    return times - times[0]


def test_like_warnings_are_counted(tmp_path, cli):
    folder = copies(tmp_path / "in", *(f"{n}.png" for n in range(10)), image=IMAGES / "twelve-bit.png")
    done = cli("detect", probe("sam")[1], folder, "-o", tmp_path / "out", "--threshold", 1)
    assert done.err.count("warning: ") == 4
    assert "7 more like those" in done.err
    assert done.status == 1


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_no_damaged_image_ends_a_batch(quick, tmp_path):
    random, small = np.random.default_rng(0), Image.fromarray(read_image(SCENE)[:40, :40])
    (tmp_path / "in").mkdir()
    for kind in ("JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP"):
        small.save(
            saved := io.BytesIO(),
            kind,
            exif=Image.open(IMAGES / "exif-unit-as-text.jpg").info["exif"] if kind != "TIFF" else b"",
        )
        for number in range(40):
            data = np.frombuffer(saved.getvalue(), np.uint8).copy()
            data[random.integers(16, 200, 3)] = random.integers(256, size=3)
            (tmp_path / "in" / f"{kind}{number}.png").write_bytes(data)
    os.mkfifo(tmp_path / "in" / "pipe.jpg")
    (tmp_path / "in" / "link.mp4").symlink_to("nowhere")
    run = yoloconv.detect(quick, tmp_path / "in", tmp_path / "out", pictures=False)
    assert run.images + len(run.failures) == 242
    assert min(run.images, len(run.failures)) > 20


def test_camera_formats_are_read_and_other_media_are_counted(quick, tmp_path, monkeypatch):
    folder = copies(tmp_path / "in", "stereo.CR2", "phone.cr2", "c.psd", "notes.doc", "code.ts")
    image = Image.open(SCENE)
    image.save(folder / "stereo.MPO", "MPO", save_all=True, append_images=[image])
    pillow_heif.from_pillow(image).save(folder / "phone.HEIC", quality=95)
    write_video(folder / "camcorder.mts", "mpeg2video", 5)
    write_video(folder / "old.3gp", "h263", 5, (176, 144))
    with pytest.warns(yoloconv.YoloconvWarning, match=r"were left out: 2 \.cr2, 1 \.psd\.\n"):
        run = yoloconv.detect(quick, folder, tmp_path / "out")
    assert (run.images, run.failures) == (12, ())
    assert np.abs(read_image(folder / "phone.HEIC").astype(int) - read_image(SCENE)).mean() < 3
    code = "import sys, yoloconv; sys.modules['pillow_heif'] = None; print(yoloconv.detect(*sys.argv[1:]).failures)"
    assert "[heic] extra" in python(code, probe("sam")[1], folder / "phone.HEIC", tmp_path / "out")


@pytest.mark.parametrize("path", sorted((VIDEOS / "intact").iterdir()), ids=lambda path: path.name)
def test_an_intact_video_gives_every_frame_and_keeps_its_timing(path, quick, tmp_path):
    run, count = yoloconv.detect(quick, path, tmp_path), int(path.stem.rpartition("-")[2])
    lines, upright_wh = records(tmp_path), (48, 64) if "rotated" in path.name else (64, 48)
    assert (run.failures, [line["frame"] for line in lines], lines[-1]["last_frame"]) == ((), list(range(count)), True)
    assert (lines[0]["width"], lines[0]["height"]) == upright_wh
    written = tmp_path / "pictures" / f"{path.stem}.mp4"
    np.testing.assert_allclose(times_of(written), times_of(path), atol=1e-4)
    with av.open(str(written)) as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", *upright_wh)
    assert written.read_bytes().index(b"moov") < written.read_bytes().index(b"mdat")
    first, shown = (next(iter(VideoReader.of_file(video))).pixels().astype(int) for video in (path, written))
    assert np.abs(cv2.VideoCapture(str(path)).read()[1][..., ::-1] - first).mean() < 2
    assert np.abs(first.mean(axis=(0, 1)) - shown.mean(axis=(0, 1))).max() < 3


def test_odd_sizes_and_a_bare_stream(quick, tmp_path):
    write_video(tmp_path / "odd.mkv", "ffv1", 3, (33, 21), "yuv444p")
    write_video(tmp_path / "bare.h264", "h264", 7)
    run = yoloconv.detect(quick, tmp_path, tmp_path / "out")
    assert (run.images, run.failures, files_in(tmp_path / "out" / "pictures")) == (10, (), ["bare.mp4", "odd.mp4"])
    np.testing.assert_allclose(times_of(tmp_path / "out" / "pictures" / "bare.mp4"), np.arange(7) / 25, atol=1e-3)


@pytest.mark.parametrize("path", sorted((VIDEOS / "damaged").iterdir()), ids=lambda path: path.name)
def test_a_damaged_video_fails_and_is_tried_again(path, tmp_path, cli):
    folder = copies(copies(tmp_path / "in", "a.avi", image=path), "b.jpg")
    command = ("detect", probe("sam")[1], folder, "-o", tmp_path / "out", "--threshold", 1, "--resume")
    for _ in range(2):
        outcome = cli(*command)
        frames = [line.get("frame") for line in records(tmp_path / "out")]
        assert outcome.status == 1
        assert "a.avi is damaged" in outcome.err
        assert frames == [*range(len(frames) - 1), None]
    shutil.copy(VIDEOS / "intact" / "dropped-frames-60.avi", folder / "a.avi")
    assert cli(*command).status == 0
    assert len(records(tmp_path / "out")) == 61


@expects_warnings("is damaged")
@pytest.mark.parametrize(("name", "options"), [("a.avi", {}), ("a.mkv", {}), ("a.mp4", {"movflags": "faststart"})])
@pytest.mark.parametrize("between_packets", [False, True])
def test_a_video_cut_anywhere_is_reported(name, options, between_packets, quick, tmp_path):
    path = write_video(tmp_path / name, **options)
    with av.open(str(path)) as container:
        packet = list(container.demux())[43]
    os.truncate(path, packet.pos - 8 * (name == "a.avi") + (0 if between_packets else packet.size // 2))
    assert "may be cut off" in yoloconv.detect(quick, path, tmp_path / "out").failures[0]


def test_pyav_is_loaded_only_for_video(tmp_path):
    code = "import sys, yoloconv; yoloconv.detect(*sys.argv[1:]); print('av' in sys.modules)"
    assert python(code, probe("sam")[1], SCENE, tmp_path) == "False\n"
    assert "av" in sys.modules


@expects_warnings("channels that the model takes")
def test_all_four_channels_are_used(tmp_path):
    weights, image = FAULTS / "darknet" / "four-channels.weights", FAULTS / "darknet" / "scene-rgba.png"
    rgba = np.asarray(Image.open(image).resize((32, 32)))
    Image.fromarray(rgba).save(tmp_path / "small.png")
    rows = outputs_of(yoloconv.convert(weights, None, tmp_path / "m.tflite")[0].path, rgba)[0]["detections"]
    detector = yoloconv.Detector(weights, threshold=0.01)
    assert detector(tmp_path / "small.png").scores[0] == pytest.approx((rows[:, 4:5] * rows[:, 5:]).max(), abs=1e-5)
    assert list(detector(rgba)) == list(detector(tmp_path / "small.png")) != list(detector(rgba * [1, 1, 1, 0]))
    run = yoloconv.detect(detector, [image, SCENE], tmp_path / "out")
    assert run.images == 1
    assert "scene-1.jpg does not have the 4 channels" in run.failures[0]
    assert yoloconv.convert(weights, None, tmp_path / "q.tflite", quantize="int8", calibration=image)[0].verification


def test_a_detector_takes_bytes_and_pillow_images(demo_detector):
    wanted, palette = list(demo_detector(SCENE)), Image.open(SCENE).quantize()
    assert list(demo_detector(SCENE.read_bytes())) == list(demo_detector(Image.open(SCENE))) == wanted
    assert list(demo_detector(palette)) == list(demo_detector(np.asarray(palette.convert("RGB"))))

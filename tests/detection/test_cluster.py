"""`--cluster`, on a real Dask cluster on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace

import cv2
import pytest
from PIL import Image

import yoloconv
from tests.helpers.clusters import running_cluster
from tests.support import DEMO, FAULTS, SAMPLES, expects_warnings, files_in, records, stop_after
from yoloconv.detection.cluster import coordinator

FORMATS = ("darknet", "coco", "yolo", "csv")


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("pair")) as cluster:
        cluster.add_workers(2)
        yield cluster


@pytest.fixture
def own(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("own")) as cluster:
        yield cluster


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """By a relative path, which means nothing in a worker's folder."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    scenes = sorted(SAMPLES.glob("*.jpg"))
    for number in range(90):
        cv2.imwrite(f"photos/{number:03d}.jpg", cv2.imread(str(scenes[number % len(scenes)]))[number:])
    return "photos"


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files_in(folder)}


def test_a_killed_worker_costs_no_result(own, demo_detector, photos, tmp_path):
    victim, _ = own.add_workers(2)
    yoloconv.detect(demo_detector, photos, "one", formats=FORMATS)

    def kill(done, total):
        if done == 8:
            victim.kill()

    yoloconv.detect(demo_detector, photos, "many", formats=FORMATS, cluster=own.address, progress=kill)
    assert victim.wait(5) != 0
    assert len(own.client.nthreads()) == 1
    assert len(records(tmp_path / "many")) == 90
    assert contents(tmp_path / "many") == contents(tmp_path / "one")


def test_a_messy_folder_gives_the_same_files_and_messages(pair, cli, photos, tmp_path):
    (tmp_path / "photos/010.jpg").write_text("no picture")
    Image.new("RGB", (40, 30)).save("photos/pages.tif", save_all=True, append_images=[Image.new("RGB", (40, 30))])
    for video in (FAULTS / "videos/intact/slow-motion-40.mp4", FAULTS / "videos/damaged/half-cut.avi"):
        shutil.copy(video, tmp_path / f"photos/020-{video.name}")
    here = cli("detect", DEMO, photos, "-o", "one", "--no-scores")
    there = cli("detect", DEMO, photos, "-o", "many", "--no-scores", "--cluster", pair.file)
    assert here.status == there.status == 1
    warnings = [
        sorted(line.partition("warning: ")[2] for line in run.err.split("\n") if "warning: " in line)
        for run in (here, there)
    ]
    assert warnings[0] == warnings[1]
    assert len(warnings[0]) >= 2
    assert contents(tmp_path / "many") == contents(tmp_path / "one")
    assert any(name.endswith(".mp4") for name in files_in(tmp_path / "many"))


def test_resume_works_in_both_directions(pair, demo_detector, photos, tmp_path):
    yoloconv.detect(demo_detector, photos, "one")
    for cluster in (pair.address, None):
        with pytest.raises(KeyboardInterrupt):
            yoloconv.detect(demo_detector, photos, "many", cluster=cluster, resume=True, progress=stop_after(20))
    assert yoloconv.detect(demo_detector, photos, "many", cluster=pair.client, resume=True).already_done == 40
    assert contents(tmp_path / "many") == contents(tmp_path / "one")
    plugins = pair.client.run(lambda dask_worker: [name for name in dask_worker.plugins if "yoloconv" in name])
    assert list(plugins.values()) == [[], []]


def test_eval_with_tiles(pair, demo_exports):
    detector = yoloconv.Detector(demo_exports[".onnx"], threshold=0.005, tile_size=160)
    here, there = (yoloconv.evaluate(detector, SAMPLES, cluster=cluster) for cluster in (None, pair.address))
    there = replace(there, images_per_second=here.images_per_second, network_ms=here.network_ms)
    assert [check.name for check in here.checks if check not in there.checks] == ["anchors"]  # it runs the model here
    assert there.to_dict() | {"checks": None} == here.to_dict() | {"checks": None}


def test_few_small_tasks_are_in_flight(pair, demo_detector, photos, monkeypatch):
    sent, written, ahead, submit = [], [], [], pair.client.submit

    def counting(*arguments, **options):
        sent.append(len(arguments[-1]))
        ahead.append(len(sent) - len(written))
        return submit(*arguments, **options)

    monkeypatch.setattr(pair.client, "submit", counting)
    monkeypatch.setattr(coordinator, "_MOST_IN_A_TASK", 1)
    yoloconv.detect(demo_detector, photos, "many", cluster=pair.client, pictures=False, on_record=written.append)
    assert (len(sent), max(ahead)) == (90, 2 * coordinator.TASKS_A_THREAD)
    assert max(sent) < 2000  # bytes, so the model is in none of them


def test_a_worker_that_lacks_the_files(pair, demo_detector, tmp_path, monkeypatch):
    """On one machine, a path through /proc/self/cwd leads elsewhere for each process."""
    if not os.path.isdir("/proc/self/cwd"):  # noqa: PTH112
        pytest.skip("this needs Linux")
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLES / "scene-1.jpg", "mine.jpg")
    with pytest.raises(yoloconv.UsageError, match="mine.jpg: the worker tcp://127.0.0.1:.* cannot read it"):
        yoloconv.detect(demo_detector, "/proc/self/cwd/mine.jpg", "out", cluster=pair.address)
    assert not (tmp_path / "out").exists()
    shutil.copy(SAMPLES / "scene-2.jpg", pair.folder / "mine.jpg")
    with pytest.raises(yoloconv.UsageError, match="has another file there"):
        yoloconv.detect(demo_detector, "/proc/self/cwd/mine.jpg", "out", cluster=pair.address)
    assert records(tmp_path / "out") == []


def test_a_worker_with_another_version(own, demo_detector, photos, tmp_path):
    (tmp_path / "old/yoloconv").mkdir(parents=True)
    (tmp_path / "old/yoloconv/__init__.py").touch()
    (tmp_path / "old/yoloconv/version.py").write_text("__version__ = '0.0.1'")
    late = threading.Timer(1, own.add_workers, kwargs={"PYTHONPATH": str(tmp_path / "old")})
    late.start()
    with (
        pytest.warns(yoloconv.YoloconvWarning, match="has no workers"),
        pytest.raises(yoloconv.UsageError, match="has yoloconv 0.0.1, and this machine has"),
    ):
        yoloconv.detect(demo_detector, photos, "joined", cluster=own.address)
    late.join()
    with pytest.raises(yoloconv.UsageError, match="has yoloconv 0.0.1"):
        yoloconv.detect(demo_detector, photos, "untouched", cluster=own.address)
    assert not (tmp_path / "untouched").exists()


def test_a_lost_scheduler_is_an_error_that_resume_mends(own, demo_detector, photos, tmp_path):
    own.add_workers(1)
    with pytest.raises(yoloconv.UsageError, match="(?s)the cluster was lost.*--resume"):
        yoloconv.detect(demo_detector, photos, "out", cluster=own.address, progress=lambda *_: own.scheduler.kill())
    assert yoloconv.detect(demo_detector, photos, "out", resume=True).already_done > 0
    assert len(records(tmp_path / "out")) == 90


@expects_warnings("each worker that tried it died")
def test_an_image_that_kills_its_workers_is_the_only_loss(demo_detector, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    (tmp_path / "fatal.py").write_text(
        "import os, sys\n"
        "sys.addaudithook(lambda event, args: event == 'open' and str(args[0]).endswith('030.jpg') and os._exit(1))\n"
    )
    (tmp_path / "cluster").mkdir()
    with running_cluster(tmp_path / "cluster") as cluster:
        cluster.add_workers(4, "--preload", str(tmp_path / "fatal.py"))
        run = yoloconv.detect(demo_detector, photos, "out", cluster=cluster.address, pictures=False)
    assert run.images == 89
    assert run.failures[0].startswith("photos/030.jpg: each worker that tried it died")


def test_what_a_cluster_cannot_do(pair, demo_detector, tmp_path, monkeypatch):
    monkeypatch.setattr(coordinator, "_CONNECT_SECONDS", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(yoloconv.UsageError, match="no Dask scheduler answers"):
            yoloconv.detect(demo_detector, SAMPLES, tmp_path, cluster=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    with pytest.raises(yoloconv.UsageError, match="a cluster works on files"):
        yoloconv.detect(demo_detector, 0, tmp_path, cluster=pair.address)
    with pytest.raises(yoloconv.UsageError, match="--nthreads"):
        yoloconv.detect(demo_detector, SAMPLES, tmp_path, cluster=pair.address, workers=2)
    assert files_in(tmp_path) == []


def running(cluster, model, photos):
    """A run from the command line, once it has a result."""
    command = [sys.executable, "-m", "yoloconv", "detect", model, photos, "-o", "out", "--json"]
    process = subprocess.Popen([*command, "--cluster", cluster.address], stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


def test_a_killed_run_leaves_no_model_on_the_workers(pair, demo_exports, photos):
    def models():
        plugins = pair.client.run(lambda dask_worker: list(dask_worker.plugins))
        return [name for names in plugins.values() for name in names if "yoloconv" in name]

    with running(pair, demo_exports[".tflite"], photos) as process:
        assert len(models()) == 2
        process.kill()
    deadline = time.monotonic() + 10
    while models() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert models() == []


def test_a_frozen_scheduler_does_not_hold_a_run_that_is_stopped(own, demo_exports, photos):
    own.add_workers(1)
    with running(own, demo_exports[".tflite"], photos) as process:
        own.scheduler.send_signal(signal.SIGSTOP)
        try:
            time.sleep(1)
            process.terminate()
            process.communicate(timeout=15)
        finally:
            process.kill()
            own.scheduler.send_signal(signal.SIGCONT)
    assert process.returncode == 130
    assert 0 < yoloconv.detect(demo_exports[".tflite"], photos, "out", resume=True).already_done < 90

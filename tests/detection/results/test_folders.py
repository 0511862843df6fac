"""A result folder has one owner at a time, and nothing in it is lost or mixed."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import yoloconv
from tests.support import (
    DATA,
    DEMO,
    FAULTS,
    SAMPLES,
    copies,
    examples,
    expects_warnings,
    files_in,
    probe,
    records,
    stop_after,
)

SCENE = SAMPLES / "scene-1.jpg"
ALL_FORMATS = ("darknet", "coco", "yolo", "csv")
VERSION_1 = DATA / "version-1"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return yoloconv.convert(DEMO, None, tmp_path_factory.mktemp("small") / "m.tflite", size=96)[0].path


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files_in(folder)}


def latest(folder):
    return {name: data for name, data in contents(folder).items() if not name.startswith("earlier/")}


@contextmanager
def disk_full_at(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    "options", ["--workers 0", "--batch 0", "--format xml", "--threshold 2", "--names nowhere", "--top 0", "nowhere"]
)
def test_a_bad_option_touches_nothing(options, small, tmp_path, cli):
    assert cli("detect", small, SCENE, "-o", tmp_path / "out", "--format", "csv").status == 0
    before = contents(tmp_path / "out")
    for folder in ("out", "new"):
        assert cli("detect", small, SCENE, *options.split(), "-o", tmp_path / folder).status == 2
    assert contents(tmp_path / "out") == before
    assert not (tmp_path / "new").exists()


def test_a_second_run_is_refused_and_a_killed_one_leaves_no_lock(small, tmp_path, cli):
    code = "import sys, time, yoloconv\n"
    code += "yoloconv.detect(*sys.argv[1:], progress=lambda *_: (print(flush=True), time.sleep(99)))"
    video = FAULTS / "videos" / "intact" / "rotated-120.mp4"
    with subprocess.Popen([sys.executable, "-c", code, small, video, tmp_path], stdout=subprocess.PIPE) as first:
        try:
            first.stdout.readline()
            before, outcome = contents(tmp_path)["detections.jsonl"], cli("detect", small, SCENE, "-o", tmp_path)
        finally:
            first.send_signal(signal.SIGKILL)
    assert outcome.status == 2
    assert "another run is writing" in outcome.err
    assert contents(tmp_path)["detections.jsonl"] == before
    assert list(tmp_path.glob(".yoloconv-*"))
    assert cli("detect", small, SCENE, "-o", tmp_path).status == 0
    assert list(latest(tmp_path)) == ["detections.jsonl", "pictures/scene-1.jpg", "yoloconv-run.json"]


def test_an_earlier_run_moves_away_whole(small, tmp_path, facts):
    out = tmp_path / "out"
    photos = copies(tmp_path / "a", "deep/1.jpg", "2.jpg")
    yoloconv.detect(small, photos, out, formats=[*ALL_FORMATS, "voc", "dataset"], crops=True)
    (out / "labels/2.txt").write_text("corrected")
    (out / "detections.jsonl").write_text("edited")
    first = contents(out)
    (out / "notes.txt").write_text("mine")
    with pytest.raises(KeyboardInterrupt):
        yoloconv.detect(small, SAMPLES, out, progress=stop_after(1))
    assert contents(out / "earlier/1") == first
    assert f"moved to {out / 'earlier/1'}" in facts()
    yoloconv.detect(small, SCENE, out)
    assert list(latest(out)) == ["detections.jsonl", "notes.txt", "pictures/scene-1.jpg", "yoloconv-run.json"]
    assert contents(out / "earlier/1") == first
    assert len(records(out / "earlier/2")) == 1
    assert yoloconv.detect(small, tmp_path, tmp_path / "other").images == 2


def test_overwrite_deletes_only_the_run_before(small, tmp_path, cli):
    for formats in ([], ["yolo"]):
        yoloconv.detect(small, SAMPLES, tmp_path, formats=formats)
    (tmp_path / "coco.json").write_text("mine")
    assert cli("detect", small, SCENE, "-o", tmp_path, "--overwrite", "--resume").status == 2
    assert cli("detect", small, SCENE, "-o", tmp_path, "--overwrite", "--format", "coco").status == 0
    assert list(latest(tmp_path)) == ["coco.json", "detections.jsonl", "pictures/scene-1.jpg", "yoloconv-run.json"]
    assert len(records(tmp_path / "earlier/1")) == 8
    assert contents(tmp_path / "earlier/2") == {"coco.json": b"mine"}


def test_a_large_earlier_folder_is_mentioned(small, tmp_path):
    yoloconv.detect(small, SCENE, tmp_path)
    with (tmp_path / "pictures/long.mp4").open("wb") as file:
        file.truncate(2_500_000_000)
    with pytest.warns(yoloconv.YoloconvWarning, match="earlier takes 2.5 GB"):
        yoloconv.detect(small, SCENE, tmp_path)


def test_a_resumed_run_loses_no_corrected_label(small, tmp_path):
    yoloconv.detect(small, SCENE, tmp_path, formats=["yolo"])
    (tmp_path / "labels/scene-1.txt").write_text("corrected")
    yoloconv.detect(small, SAMPLES, tmp_path, resume=True)
    assert contents(tmp_path / "earlier") == {"1/labels/scene-1.txt": b"corrected"}


def test_resuming_notices_an_image_of_the_same_size(small, tmp_path):
    (tmp_path / "a.jpg").write_bytes(SCENE.read_bytes().ljust(99_000))
    yoloconv.detect(small, tmp_path / "a.jpg", tmp_path / "out", crops=True)
    (tmp_path / "a.jpg").write_bytes((SAMPLES / "scene-2.jpg").read_bytes().ljust(99_000))
    assert yoloconv.detect(small, tmp_path / "a.jpg", tmp_path / "out", crops=True, resume=True).images == 1
    yoloconv.detect(small, tmp_path / "a.jpg", tmp_path / "clean", crops=True)
    assert latest(tmp_path / "out") == contents(tmp_path / "clean")


@pytest.mark.parametrize(
    "name",
    ["labels/scene-1.txt", "pictures/scene-1.jpg", "coco.json", "detections.jsonl", "yoloconv-run.json", "labels"],
)
def test_a_users_file_is_moved_aside(name, small, tmp_path):
    for path in (tmp_path / name, tmp_path / "dataset/not in the way"):
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    for _ in range(2):
        yoloconv.detect(small, SCENE, tmp_path, formats=["yolo", "coco"], overwrite=True)
    assert contents(tmp_path / "earlier") == {f"1/{name}": b"mine"}
    assert (tmp_path / "dataset").exists()
    assert (tmp_path / "labels" / "scene-1.txt").read_text()[0].isdigit()


def test_a_link_is_not_written_through(small, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "truth.json").write_text("mine")
    (tmp_path / "out" / "coco.json").symlink_to(tmp_path / "truth.json")
    yoloconv.detect(small, SCENE, tmp_path / "out", formats=["coco"])
    assert (tmp_path / "truth.json").read_text() == "mine"
    assert json.loads((tmp_path / "out" / "coco.json").read_text())


def test_resuming_with_another_export_of_the_same_weights(tmp_path):
    def export(name, **options):
        return yoloconv.convert(DEMO, None, tmp_path / name, size=96, verify=False, **options)[0].path

    int8 = [export(f"{n}.tflite", quantize="int8", calibration=SAMPLES / f"scene-{n}.jpg") for n in (1, 2)]
    for first, second, reason in (
        (export("a.tflite"), export("nms.tflite", outputs="nms"), "built-in suppression"),
        (tmp_path / "nms.tflite", export("b.tflite", input_type="uint8"), "built-in suppression"),
        (*int8, "model"),
    ):
        yoloconv.detect(first, SCENE, tmp_path / "out")
        with pytest.raises(yoloconv.UsageError, match=f"differed in: .*{reason}"):
            yoloconv.detect(second, SAMPLES, tmp_path / "out", resume=True)
    yoloconv.detect(tmp_path / "a.tflite", SCENE, tmp_path / "out")
    assert yoloconv.detect(export("a.onnx"), SAMPLES, tmp_path / "out", resume=True).already_done == 1


def test_resuming_after_the_sources_moved_or_changed(small, tmp_path):
    yoloconv.detect(small, copies(tmp_path / "a", "1.jpg", "2.jpg"), tmp_path / "out", formats=["csv"])
    (tmp_path / "a").rename(tmp_path / "b")
    with pytest.raises(yoloconv.UsageError, match="looks like the same file"):
        yoloconv.detect(small, tmp_path / "b", tmp_path / "out", resume=True)
    copies((tmp_path / "b").rename(tmp_path / "a"), "1.jpg", image=SAMPLES / "scene-5.jpg")
    assert yoloconv.detect(small, tmp_path / "a", tmp_path / "out", resume=True).images == 1
    yoloconv.detect(small, tmp_path / "a", tmp_path / "clean", formats=["csv"])
    assert latest(tmp_path / "out") == contents(tmp_path / "clean")


def test_a_full_disk_leaves_the_older_video_whole(small, tmp_path, cli):
    video = FAULTS / "videos" / "intact" / "rotated-120.mp4"
    command = ("detect", small, video, "-o", tmp_path, "--threshold", 1)
    assert cli(*command).status == 0
    before = contents(tmp_path)
    for size in (1000, len(before["pictures/rotated-120.mp4"]) - 100):
        with disk_full_at(size):
            outcome = cli(*command)
        assert outcome.status == 2
        assert "free space" in outcome.err
        assert contents(tmp_path)["earlier/1/pictures/rotated-120.mp4"] == before["pictures/rotated-120.mp4"]


def test_a_folder_of_the_first_release_moves_away_whole(small, tmp_path):
    folder = shutil.copytree(VERSION_1 / "results", tmp_path / "results")
    (folder / "coco.json").write_text("[]")  # its run file lists no formats
    before = contents(folder)
    yoloconv.detect(small, SCENE, folder)
    assert contents(folder / "earlier/1") == before


def test_results_of_the_first_release_keep_their_lines(tmp_path):
    folder = shutil.copytree(VERSION_1 / "results", tmp_path / "results")
    detector = yoloconv.Detector(VERSION_1 / "model.onnx", threshold=0.42, iou_threshold=0.05)
    yoloconv.detect(detector, SCENE, folder, pictures=False, resume=True)
    assert records(folder)[:1] == records(VERSION_1 / "results")
    assert records(folder)[1]["image"] == str(SCENE)


def test_names_of_any_length_and_encoding(tmp_path):
    odd = os.fsdecode(b"caf\xe9")
    models = yoloconv.convert(
        *probe("sam"), [tmp_path / odd / f"{odd}{suffix}" for suffix in (".tflite", ".onnx", "")], format="savedmodel"
    )
    folder = copies(tmp_path / "in", "x" * 251 + ".jpg", "x" * 251 + ".png", "猫" * 83 + "xx.bmp", f"{odd}.jpg")
    copies(folder, f"{odd}.mp4", "y" * 251 + ".mts", image=FAULTS / "videos" / "intact" / "slow-motion-40.mp4")
    for export in models:
        run = yoloconv.detect(
            yoloconv.Detector(export.path, threshold=0.6), folder, tmp_path / f"{odd}-out", formats=ALL_FORMATS
        )
        assert (run.images, run.failures, len(files_in(run.folder / "pictures"))) == (84, (), 6)


FOREIGN = {"labels/a.txt": b"mine 1", "pictures/b.jpg": b"mine 2", "coco.json": b"mine 3", "notes.md": b"mine 4"}
STEPS = st.fixed_dictionaries(
    {
        "sources": st.sampled_from(["all", "all", "all", "some"]),
        "threshold": st.sampled_from([0.1, 0.1, 0.1, 0.5]),
        "formats": st.lists(st.sampled_from(ALL_FORMATS), max_size=3, unique=True),
        "pictures": st.sampled_from([True, True, True, False]),
        "resume": st.booleans(),
        "interrupt": st.none() | st.integers(1, 12) | st.integers(40, 50),
        "disk_bytes": st.sampled_from([None, None, None, 0, 200, 3_000, 12_000]),
        "hide": st.sampled_from([False, False, True]),
    }
)


@pytest.fixture(scope="module")
def world(small, tmp_path_factory):
    """Sources, detectors, and the results of a clean run for each choice."""
    root = copies(tmp_path_factory.mktemp("world"), "all/a.jpg", "all/b.jpg", "all/z/a.jpg")
    copies(root, "all/c.mp4", image=FAULTS / "videos" / "intact" / "slow-motion-40.mp4")
    sources = {"all": root / "all", "some": [root / "all" / "a.jpg", root / "all" / "b.jpg"]}
    detectors = {threshold: yoloconv.Detector(small, threshold=threshold) for threshold in (0.1, 0.5)}
    clean = {}
    for name in sources:
        for threshold, detector in detectors.items():
            yoloconv.detect(detector, sources[name], root / "out", formats=ALL_FORMATS, overwrite=True)
            clean[name, threshold] = contents(root / "out")
    return root, sources, detectors, clean


@expects_warnings("")
@examples(25)
@given(st.lists(STEPS, min_size=2, max_size=6))
def test_any_history_ends_in_a_clean_runs_results_or_an_error(world, steps):
    root, sources, detectors, clean = world
    written_ns = (root / "all" / "b.jpg").stat().st_mtime_ns
    with tempfile.TemporaryDirectory() as name:
        folder, so_far = Path(name), set()
        for path, data in FOREIGN.items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_bytes(data)
        for step in [*steps, steps[-1] | {"sources": "all", "interrupt": None, "disk_bytes": None, "hide": False}]:
            run, image = None, root / "all" / "b.jpg"
            image.write_bytes(b"" if step["hide"] else SCENE.read_bytes())
            os.utime(image, ns=(written_ns, written_ns))
            with (
                suppress(KeyboardInterrupt, OSError, yoloconv.UsageError),
                disk_full_at(-1 if step["disk_bytes"] is None else step["disk_bytes"]),
            ):
                options = {key: step[key] for key in ("formats", "pictures", "resume")}
                detector, progress = detectors[step["threshold"]], stop_after(step["interrupt"])
                run = yoloconv.detect(detector, sources[step["sources"]], folder, progress=progress, **options)
            found = contents(folder)
            assert set(FOREIGN.values()) <= set(found.values())
            assert found["notes.md"] == FOREIGN["notes.md"]
            # A resumed run keeps the lines of sources that it was not given, so it has no clean twin.
            so_far = (so_far if step["resume"] or not run else set()) | {step["sources"]}
            if run and not run.failures and (step["sources"] == "all" or so_far == {"some"}):
                wanted = clean[step["sources"], step["threshold"]]
                ours = {path: data for path, data in latest(folder).items() if data not in FOREIGN.values()}
                assert ours.keys() <= wanted.keys()
                assert not list(folder.glob(".yoloconv-*"))
                for path in {*ours, "detections.jsonl"} - {"yoloconv-run.json", "pictures/c.mp4"}:
                    assert ours[path] == wanted[path], path
                assert ("pictures/a.jpg" in ours, "darknet.json" in ours or "darknet" not in step["formats"]) == (
                    step["pictures"],
                    True,
                )


def test_overwrite_keeps_whatever_the_user_touched(demo_exports, tmp_path, cli):
    out = tmp_path / "out"
    options = SAMPLES, "-o", out, "--format", "yolo", "dataset", "csv"
    assert cli("detect", demo_exports[".onnx"], *options).status == 0
    label = out / "labels/scene-0.txt"
    before = label.stat()
    corrected = b"5" + label.read_bytes()[1:].replace(b"0.", b"1.", 1)
    label.write_bytes(corrected)
    os.utime(label, ns=(before.st_atime_ns, before.st_mtime_ns))  # only its content tells
    (out / "pictures/notes.md").write_text("mine")
    model = shutil.copy(demo_exports[".onnx"], out / "dataset/best.onnx")
    with (out / "detections.jsonl").open("a") as journal:
        journal.write("a remark\n")
    edited = {name: contents(out)[name] for name in ("labels/scene-0.txt", "pictures/notes.md", "dataset/best.onnx")}
    edited["detections.jsonl"] = contents(out)["detections.jsonl"]
    assert cli("detect", model, *options, "--overwrite").status == 0
    assert contents(out / "earlier/1") == edited


def test_overwrite_deletes_nothing_of_a_release_that_kept_no_checksums(small, tmp_path):
    folder = shutil.copytree(VERSION_1 / "results", tmp_path / "results")
    before = contents(folder)
    yoloconv.detect(small, SCENE, folder, overwrite=True)
    assert contents(folder / "earlier/1") == before


@pytest.mark.parametrize("has_changed", [False, True])
def test_resuming_loses_no_edit_of_the_journal(has_changed, small, tmp_path):
    photos = copies(tmp_path / "photos", "a.jpg", "b.jpg", "c.jpg")
    out = tmp_path / "out"
    yoloconv.detect(small, photos, out)
    edited = (out / "detections.jsonl").read_text().replace('"name": "', '"name": "my ').rstrip("\n")
    (out / "detections.jsonl").write_text(edited)
    if has_changed:
        os.utime(photos / "a.jpg", (1, 1))
    copies(photos, "d.jpg")
    assert yoloconv.detect(small, photos, out, resume=True).images == 1 + has_changed
    is_edited = [record["detections"][0]["name"].startswith("my ") for record in records(out)]
    assert is_edited == [not has_changed, True, True, False]
    yoloconv.detect(small, photos, out, overwrite=True)
    assert (out / "earlier/1/detections.jsonl").read_text().startswith(edited)

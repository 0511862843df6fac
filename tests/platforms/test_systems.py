"""Where Windows and macOS differ from Linux: shells, pipes, signals, long paths, open files and case."""

import errno
import io
import json
import os
import shutil
import signal
import subprocess
import sys
from unittest import mock

import pytest

import yoloconv
from tests.helpers.checkpoints import keras_variables, save_tf2
from tests.support import DEMO, ROOT, SAMPLES, copies, files_in, on_linux, on_windows, python, records
from yoloconv.cli import main
from yoloconv.importing.loader import import_model
from yoloconv.shell import command_line, quoted

pytestmark = pytest.mark.portable

SCENE = SAMPLES / "scene-1.jpg"
YOLOCONV = [sys.executable, "-m", "yoloconv"]


@pytest.mark.parametrize(
    ("word", "spelt"),
    [
        (r"C:\models\José.weights", r"C:\models\José.weights"),
        (r"my models\a.onnx", r'"my models\a.onnx"'),
        ("R&D", '"R&D"'),
        ("0.3,person=0.5", '"0.3,person=0.5"'),
        ("it's", '"it\'s"'),
        ("a b\\", '"a b\\\\"'),
        ("", '""'),
    ],
)
def test_quoting_for_windows(word, spelt):
    with mock.patch("sys.platform", "win32"):
        assert quoted(word) == spelt


def test_this_systems_shell_reads_our_quoting():
    words = ["my models", "R&D", "it's", "a;b,c=d", "(x)", "a^b", "opencv<5", "a|b", "end \\", "José", "*.jpg", ""]
    command = command_line([sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))", *words])
    assert json.loads(subprocess.check_output(command, shell=True)) == words


def test_only_one_module_quotes():
    sources = (ROOT / "yoloconv").rglob("*.py")
    assert [path.name for path in sources if "shlex" in path.read_text("utf-8")] == ["shell.py"]


def test_a_printed_command_can_be_pasted(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = cli("convert", DEMO, "-o", "R&D models/it's.onnx").out
    command = printed.rpartition("runs it: yoloconv")[2].splitlines()[0]
    subprocess.run(f"{command_line(YOLOCONV)} {command}", shell=True, check=True, capture_output=True)
    assert "model.onnx" in files_in(tmp_path / "example")


def test_a_closed_pipe_ends_the_run_quietly(demo_exports, tmp_path):
    command = [*YOLOCONV, "detect", demo_exports[".tflite"], SAMPLES, "-o", tmp_path, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


def test_a_short_report_is_one_write_so_that_head_does_not_fail_it(tmp_path):
    writes = []

    class Pipe(io.BytesIO):
        def write(self, data):
            writes.append(bytes(data))
            return len(data)

    with mock.patch("sys.stdout", io.TextIOWrapper(Pipe(), "utf-8")):
        assert main(["detect", str(DEMO), str(SCENE), "-o", str(tmp_path)]) == 0
    assert len(writes) == 1
    assert b"7 objects" in writes[0]


@pytest.mark.parametrize("words", [["inspect", "yolov3"], ["inspect", "yolov3", "--json"], ["detect", "--help"]])
def test_windows_own_error_for_a_closed_pipe(words, tmp_path, capsys):
    class Closed(io.TextIOWrapper):
        def write(self, text):
            raise OSError(errno.EINVAL, "Invalid argument")

    with Closed((tmp_path / "out").open("wb")) as closed, mock.patch("sys.stdout", closed):
        assert main(words) == 141
    assert capsys.readouterr().err == ""


def test_names_stay_text_in_a_pipe(tmp_path):
    (tmp_path / "a.names").write_text("".join(f"猫{number}\n" for number in range(6)), "utf-8")
    command = [*YOLOCONV, "detect", DEMO, SCENE, "--names", "a.names"]
    assert "猫".encode() in subprocess.check_output(command, cwd=tmp_path)


@pytest.mark.parametrize("name", [name for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)])
def test_a_signal_to_stop_leaves_a_run_that_can_be_resumed(name, demo_exports, tmp_path):
    code = f"""
import signal, sys, yoloconv.cli as cli, yoloconv.terminal as terminal
signal.signal(signal.SIGINT, signal.default_int_handler)
terminal.write_line = lambda text: signal.raise_signal(signal.{name})
print(cli.main(sys.argv[1:]))
"""
    command = "detect", demo_exports[".tflite"], SAMPLES, "-o", tmp_path
    assert python(code, *command, "--json") == "130\n"
    assert len(records(tmp_path)) == 1
    assert yoloconv.detect(demo_exports[".tflite"], SAMPLES, tmp_path, resume=True).images == 7


def test_a_folder_takes_one_run_at_a_time(demo_exports, demo_detector, tmp_path):
    def second_run(record):
        command = [*YOLOCONV, "detect", demo_exports[".tflite"], SCENE, "-o", tmp_path]
        refusals.append(subprocess.run(command, capture_output=True, encoding="utf-8").stderr)

    refusals = []
    yoloconv.detect(demo_detector, SCENE, tmp_path, on_record=second_run)
    assert "another run is writing" in refusals[0]


def test_a_detector_goes_to_a_spawned_process(demo_exports):
    code = """
import multiprocessing, sys, yoloconv
with multiprocessing.get_context("spawn").Pool(1) as pool:
    print(len(pool.apply(yoloconv.Detector(sys.argv[1]), sys.argv[2:])))
"""
    assert python(code, demo_exports[".tflite"], SCENE) == "7\n"


@pytest.fixture
def path_limit(monkeypatch):
    """Windows' limit, which Wine does not have."""

    def limited(function, index):
        def call(*arguments, **options):
            path = arguments[index]
            if not isinstance(path, int) and len(os.path.abspath(path)) > 259:  # noqa: PTH100
                raise FileNotFoundError(errno.ENOENT, "The system cannot find the path specified", os.fspath(path))
            return function(*arguments, **options)

        return call

    def begin():
        monkeypatch.setattr("yoloconv.files.sys", mock.Mock(platform="win32"))
        for name, index in {"os.mkdir": 0, "os.stat": 0, "os.scandir": 0, "shutil.move": 1, "os.replace": 1}.items():
            module, function = name.split(".")
            monkeypatch.setattr(name, limited(getattr(sys.modules[module], function), index))

    return begin


@on_linux  # which can make such paths, whatever its settings
def test_a_path_that_is_too_long_for_windows_is_named(path_limit, demo_exports, tmp_path, cli):
    deep = "d" * (225 - len(str(tmp_path)))
    copies(tmp_path / "in", f"{deep}/scene.jpg")
    copies(tmp_path / "deeper", f"{deep}/{deep}/scene.jpg")
    path_limit()
    for command in (
        ("detect", demo_exports[".tflite"], tmp_path / "in", "-o", tmp_path / ("o" * 30), "--crops"),
        ("detect", demo_exports[".tflite"], tmp_path / "deeper", "-o", tmp_path / "out"),
        ("detect", demo_exports[".tflite"], SCENE, "-o", tmp_path / deep / deep),
        ("convert", DEMO, "-o", tmp_path / deep / deep / "m.onnx"),
    ):
        done = cli(*command)
        assert done.status == 2
        assert "Windows allows 259" in done.err, command


@on_windows
def test_a_result_that_is_open_in_another_program(demo_exports, tmp_path, cli):
    detect = "detect", demo_exports[".tflite"], SCENE, "-o", tmp_path, "--format", "csv"
    convert = "convert", DEMO, "-o", tmp_path / "m.onnx"
    for command, name in ((detect, "detections.csv"), (convert, "m.onnx")):
        assert cli(*command).status == 0
        with (tmp_path / name).open("rb") as file:
            before = file.read()
            done = cli(*command)
        assert done.status == 2
        assert f"{name} is open in another program" in done.err
        assert (tmp_path / name).read_bytes() == before
        assert cli(*command).status == 0


@on_linux
def test_no_file_is_renamed_or_deleted_while_it_is_open(tmp_path):
    (tmp_path / "run").mkdir()
    save_tf2(keras_variables(import_model(DEMO, None)), tmp_path / "run/ckpt", nested=True)
    shutil.move(tmp_path / "run", tmp_path / "run [2]")
    code = f"""
import os, sys, yoloconv
sys.path.append({str(ROOT)!r})
from tests.helpers.open_files import watch
weights, cfg, samples = sys.argv[1:]
watch(print)
detectors = []
for _ in range(2):
    for export in yoloconv.convert(weights, None, ["m.pb", "m.tflite", "m.onnx", "m.weights"]):
        detectors.append(yoloconv.Detector(export.path))
        yoloconv.detect(detectors[-1], samples + "/scene-1.jpg", "out", formats=["csv", "dataset"])
yoloconv.convert(cfg, "run [2]", "c.onnx", trained_with="yolov3-tf2")
with open("held", "w"):
    os.remove("held")
"""
    printed = python(code, DEMO, DEMO.with_suffix(".cfg"), SAMPLES, cwd=tmp_path)
    assert printed == f"os.remove while in use: {tmp_path / 'held'}\n"


@pytest.mark.parametrize("ending", ["", "del detector; gc.collect()"])
def test_a_large_models_scratch_file_outlasts_its_session(ending, tmp_path):
    code = f"""
import gc, os, sys, tempfile, weakref, onnxruntime, yoloconv, yoloconv.models.in_memory as converted
converted._LARGE_BYTES = 0
tempfile.tempdir = os.getcwd()

class Session(onnxruntime.InferenceSession):
    def __init__(self, path, *arguments, **options):
        super().__init__(path, *arguments, **options)
        self.path = path

    def __del__(self):
        print(self.path.exists())

onnxruntime.InferenceSession = Session
detector = yoloconv.Detector(sys.argv[1], engine="onnxruntime")
detector(sys.argv[2])
{ending}
"""
    assert python(code, DEMO, SCENE, cwd=tmp_path) == "True\n"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("names", [("A.onnx", "a.onnx"), ("e\u0301.pb", "\u00e9.pb"), ("A.weights", "a.weights")])
def test_two_outputs_that_are_one_file_on_some_disks(names, tmp_path):
    with pytest.raises(yoloconv.UsageError, match="given twice"):
        yoloconv.convert(DEMO, None, [tmp_path / name for name in names])
    assert files_in(tmp_path) == []


def test_an_input_under_another_spelling_is_not_overwritten(demo_exports, tmp_path, cli):
    shutil.copy(demo_exports[".onnx"], tmp_path / "a.onnx")
    if not (tmp_path / "A.onnx").exists():
        os.link(tmp_path / "a.onnx", tmp_path / "A.onnx")
    done = cli("convert", DEMO.with_suffix(".cfg"), tmp_path / "a.onnx", "-o", tmp_path / "A.onnx")
    assert done.status == 2
    assert "would overwrite the input" in done.err


def test_the_output_folder_under_another_spelling_is_no_source(demo_detector, tmp_path, monkeypatch):
    images = copies(tmp_path / "in", "a.jpg", "out/mine.jpg")
    if not (tmp_path / "IN").exists():  # as on macOS, where a real path keeps the case that it was given in
        (tmp_path / "IN").symlink_to(images)
        monkeypatch.setattr(os.path, "realpath", lambda path, strict=False: os.path.abspath(path))  # noqa: PTH100
    with pytest.raises(yoloconv.UsageError, match="is the output folder"):
        yoloconv.detect(demo_detector, images, tmp_path / "IN")
    with pytest.raises(yoloconv.UsageError, match="lies in the output folder"):
        yoloconv.detect(demo_detector, images / "out/mine.jpg", tmp_path / "IN/out")

"""What the terminal says: little, and for a fault its cause and then its remedy."""

import ast
import pickle
import re
import shlex
import shutil

import pytest

import yoloconv
from tests.support import DEMO, ROOT, SAMPLES
from yoloconv.cli.commands import COMMANDS

SCENE = SAMPLES / "scene-1.jpg"
REMEDIES = re.compile(r"(Give|Use|Drop|Choose|Check|Add|Save|Copy|Correct|Convert|Export|Install|Prefer|Remove) ")


def text_of(node):
    """With each field as {}."""
    if isinstance(node, ast.JoinedStr):
        return "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in node.values)
    return node.value if isinstance(node, ast.Constant) else None


def problems():
    for path in (ROOT / "yoloconv").rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text("utf-8"))):
            is_message = isinstance(call, ast.Call) and re.search(
                r"(Error|error|warn|Message)$", ast.unparse(call.func)
            )
            if is_message and len(call.args) > 1 and isinstance(text := text_of(call.args[0]), str):
                yield text


def test_no_problem_holds_a_remedy_or_lacks_its_subject():
    found = list(problems())
    assert len(found) > 400
    assert [text for text in found if any(REMEDIES.match(sentence) for sentence in text.split(". "))] == []
    assert [text for text in found if re.match(r"\{\}: (is|has|holds|does|cannot) ", text)] == []


def test_an_error_has_both_parts(cli):
    with pytest.raises(yoloconv.YoloconvError) as raised:
        yoloconv.Detector("missing.onnx")
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.problem, error.help) == ("missing.onnx: there is no such file.", "Check the path.")
    assert (
        cli("inspect", "missing.onnx").err == "error: missing.onnx: there is no such file.\n  help: Check the path.\n"
    )
    with pytest.raises(TypeError):
        yoloconv.UsageError("a problem alone")


def test_a_warning_and_a_failed_check_have_both_parts(cli, tmp_path):
    (tmp_path / "empty.jpg").touch()
    lines = cli("detect", DEMO, SCENE, tmp_path / "empty.jpg", "-o", tmp_path / "out", "--quiet").err.splitlines()
    assert lines == [
        f"warning: {tmp_path / 'empty.jpg'} is empty (0 bytes). It was skipped.",
        "  help: Copy it again.",
        "error: 1 of 2 images could not be read.",
        "  help: Mend or remove those.",
    ]


def test_convert_tells_only_what_is_unexpected(cli, tmp_path):
    command = "convert", DEMO, "-o", tmp_path / "m.onnx"
    plain = cli(*command).out
    assert len(plain.splitlines()) <= 10
    assert "anchors" not in plain
    ported = cli(*command, "--trained-with", "keras-yolo3").out
    assert "epsilon" in ported
    assert "upsampling" not in ported
    verbose = cli(*command, "--verbose").out
    assert all(words in verbose for words in ("anchors", "upsampling", "worst score error"))


def test_verbose_tells_how_a_detector_runs(cli, tmp_path):
    assert "anchors: " not in cli("detect", DEMO, SCENE, "-o", tmp_path).err
    assert "anchors: " in cli("detect", DEMO, SCENE, "-o", tmp_path, "--verbose").err


@pytest.mark.parametrize("command", sorted(COMMANDS.keys() - {"download"}))
def test_quiet_prints_nothing(command, cli, demo_exports, tmp_path):
    model = demo_exports[".onnx"]
    words = {
        "convert": [DEMO, "-o", tmp_path / "m.onnx"],
        "example": [model, "-o", tmp_path / "app"],
        "detect": [model, SCENE, "-o", tmp_path],
        "eval": [model, SAMPLES],
        "compare": [model, DEMO, SCENE],
        "verify": [model, "--weights", DEMO],
        "inspect": [model],
        "optimize": [demo_exports[".pb"], "-o", tmp_path / "out.pb"],
        "demo": ["-o", tmp_path],
    }
    done = cli(command, *words[command], "--quiet")
    assert (done.status, done.out, done.err) == (0, "", "")


def test_quiet_keeps_the_json(cli, demo_exports):
    assert cli("eval", demo_exports[".onnx"], SAMPLES, "--quiet", "--json").out.startswith("{")


@pytest.mark.parametrize(
    "command",
    [
        ["convert", "my model.weights", "-o", "my model.onnx"],
        ["example", "my model.weights", "-o", "app", "--language", "cpp"],
        ["eval", "my model.weights", SAMPLES, "--size", "256", "--size", "416"],
    ],
    ids=lambda command: command[0],
)
def test_a_printed_command_runs(command, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for suffix in (".cfg", ".weights", ".names"):
        shutil.copy(DEMO.with_suffix(suffix), f"my model{suffix}")
    done = cli(*command)
    (printed,) = re.findall(r"(?m)(?:: |^ +)yoloconv (.*)$", done.out + done.err)
    assert cli(*shlex.split(printed)).status == 0

"""Start-up cost, the docs, and what ships."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import nbclient
import nbformat
import pytest

import yoloconv
from tests.support import DEMO, ROOT, SAMPLES, TINY, make_model, python
from yoloconv.cli.commands import COMMANDS, parser_for

PAGES = {"download": "convert.md", "demo": "install.md", "example": "deployment.md"}  # or the command's own name
PAGES |= dict.fromkeys(("inspect", "optimize"), "other-tools.md")
STATUS_AND_MODULES = "import sys, yoloconv.cli as c; print([c.main(a.split('|')) for a in sys.argv[1:]], *sys.modules)"


def test_help_loads_no_library():
    printed = python(STATUS_AND_MODULES, "--help", *(f"{command}|--help" for command in COMMANDS)).splitlines()[-1]
    assert printed.startswith(str([0] * (1 + len(COMMANDS))))
    assert not {"numpy", "tensorflow", "cv2"}.intersection(printed.split())


def test_errors_and_tflite_come_without_tensorflow(tmp_path, demo_exports):
    cfg, weights = make_model(tmp_path)
    (tmp_path / "bad.cfg").write_text(TINY.replace("classes=3", "classes=4"))
    model = demo_exports[".pb"]
    failing = [
        f"convert|bad.cfg|{weights}",
        f"convert|{cfg}|{DEMO}",
        f"convert|{cfg}|{weights}|--names|coco",
        f"verify|{model}|--cfg|bad.cfg|--weights|{weights}",
        f"verify|{model}|--cfg|{cfg}|--weights|{DEMO}",
        f"detect|{weights}|{SAMPLES}|--cfg|bad.cfg",
        f"detect|{model}|{SAMPLES}|--names|coco",
        "inspect|bad.cfg",
    ]
    working = [f"convert|{weights}|-o|m.tflite|-o|m.onnx", "inspect|m.tflite", f"detect|m.tflite|{SAMPLES}"]
    working += [f"convert|{weights}|-o|m.pb|-o|m|--format|savedmodel|--no-verify", "inspect|m.pb", "inspect|m"]
    printed = python(STATUS_AND_MODULES, *failing, *working, cwd=tmp_path).splitlines()[-1]
    assert printed.startswith(str([2] * 8 + [0] * 6))
    assert "tensorflow" not in printed.split()


def test_the_light_install_is_the_usual_one_without_tensorflow():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    usual = {*project["dependencies"], *project["optional-dependencies"]["onnx"]}
    light = {line.partition(";")[0] for line in (ROOT / "requirements-light.txt").read_text().splitlines()[1:]}
    assert light == {line for line in usual if not line.startswith(("tensorflow", "keras"))}


@pytest.mark.parametrize(("missing", "suffix"), [("tensorflow", ".tflite"), ("ai_edge_litert", ".onnx")])
def test_the_main_jobs_work_in_a_light_install(missing, suffix, tmp_path):
    code = f"import sys; sys.modules.update(dict.fromkeys(['tensorflow', 'keras', {missing!r}])); "
    jobs = [f"convert|{DEMO}|-o|m{suffix}", f"detect|m{suffix}|{SAMPLES}", f"detect|{DEMO}|{SAMPLES}", "demo"]
    jobs += [f"inspect|{DEMO}", f"eval|{DEMO}|{SAMPLES}", f"compare|{DEMO}|m{suffix}|{SAMPLES}"]
    jobs += [f"convert|{DEMO}|-o|m.pb|--no-verify", f"convert|{DEMO}|-o|checked.pb"]
    printed = python(code + "sys.stderr = sys.stdout\n" + STATUS_AND_MODULES, *jobs, cwd=tmp_path)
    assert str([0] * 8 + [2]) in printed
    assert "or add --no-verify" in printed
    assert not (tmp_path / "checked.pb").exists()


def test_a_missing_extra_is_named(tmp_path):
    code = (
        "import sys; sys.modules.update(onnxruntime=None, jinja2=None); sys.stderr = sys.stdout\n" + STATUS_AND_MODULES
    )
    printed = python(code, f"convert|{DEMO}|-o|m.onnx", f"eval|{DEMO}|{SAMPLES}|--report|r.html", cwd=tmp_path)
    assert "[onnx] extra" in printed
    assert "[eval] extra" in printed
    assert "[2, 2]" in printed


def test_the_public_api_loads_and_is_documented():
    page = (ROOT / "docs" / "python.md").read_text()
    for name in yoloconv.__all__:
        assert getattr(yoloconv, name), name
        assert f"`{name}" in page, name


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_documented_on_its_commands_page(command, cli):
    page = (ROOT / "docs" / PAGES.get(command, f"{command}.md")).read_text()
    if command == "compare":  # it refers to the model options of `detect`
        page += (ROOT / "docs/detect.md").read_text()
    assert options_in(cli(command, "--help").out) - options_in(page) <= {"--help", "--output", "--quiet", "--verbose"}


@pytest.mark.parametrize("command", COMMANDS)
def test_the_short_help_fits_a_screen(command, cli):
    status, out, _ = cli(command, "-h")
    assert status == 0
    assert len(out.splitlines()) <= 24
    for flag in COMMANDS[command].common.split():
        assert re.search(f"(?m)^  {'-o' if flag == '--output' else flag} ", out)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_examples_in_the_help_are_accepted(command, cli):
    examples = re.findall(f"(?m)^  yoloconv {command}(.*)", cli(command, "-h").out)
    assert examples
    for example in examples:
        parser_for(command).parse(shlex.split(example))
    with pytest.raises(yoloconv.UsageError):
        parser_for(command).parse([*shlex.split(examples[0]), "--no-such-option"])


@pytest.mark.parametrize(("words", "near"), [("detect m a --treshold 0.5", "--threshold"), ("covert m", "convert")])
def test_a_usage_error_is_short_and_has_the_nearest_word(words, near, cli):
    status, _, err = cli(*words.split())
    assert status == 2
    assert err.count("\n") == 2
    assert err.endswith(f"Did you mean {near}?\n")


def test_bars_only_on_a_terminal_and_for_each_stage(cli, tmp_path):
    int8 = ("--quantize", "int8", "--calibration", SAMPLES)
    command = ("convert", DEMO, "--size", 160, *int8, "-o", tmp_path / "m.tflite")
    assert "calibrating" not in cli(*command).err
    err = cli(*command, on_terminal=True).err
    assert all(stage in err for stage in ("calibrating", "fitting kernels", "verifying"))


def test_the_links_in_the_docs_lead_somewhere():
    def headings(page):
        found = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in found}

    broken = []
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")):
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            broken += [(page.name, name, anchor)] * (
                not target.exists() or bool(anchor and anchor not in headings(target))
            )
    assert broken == []


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]+[a-z\d]+\b(?!-)", text))


def test_a_library_call_leaves_the_error_stream_alone(demo_exports):
    code = """
import os, sys, yoloconv
os.dup2 = None
for model in sys.argv[2:]:
    yoloconv.Detector(model)(sys.argv[1])
print("done")
"""
    assert python(code, SAMPLES / "scene-1.jpg", *demo_exports.values()) == "done\n"


def test_the_command_hides_the_engines_notices_but_not_its_own(demo_exports, tmp_path):
    def errors(**variables):
        command = [sys.executable, "-m", "yoloconv", "detect", demo_exports[".tflite"], tmp_path / "empty.jpg"]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True).stderr

    (tmp_path / "empty.jpg").touch()
    quiet = errors()
    assert "is empty" in quiet
    assert "XNNPACK" not in quiet
    assert "XNNPACK" in errors(YOLOCONV_NATIVE_LOG="1")


def test_the_wheel_runs_the_demo_in_another_folder(tmp_path):
    def run(*arguments, **options):
        return subprocess.run(
            [sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True, **options
        ).stdout

    run("-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)  # the wheel is built from the sdist
    site = tmp_path / "site"
    run("-m", "pip", "install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("*.whl"))
    code = f"import sys; sys.path.insert(0, {str(site)!r}); import yoloconv.cli as c; "
    code += "sys.exit(c.main(['demo']) or c.main(['inspect', 'yolov4']) or "
    code += f"c.main(['compare', 'yoloconv-demo', {str(DEMO)!r}]) or "
    code += "c.main(['example', 'yoloconv-demo/shapes.pb', '-o', 'a']))"
    printed = run("-c", code, cwd=tmp_path)
    assert printed.count("$ yoloconv ") == 3
    assert "all 10647 boxes" in printed
    assert "site/yoloconv/data/weights" in printed
    assert len(list((tmp_path / "yoloconv-demo" / "pictures").iterdir())) == 8
    assert (site / "yoloconv" / "py.typed").exists()
    assert (site / "bin" / "yoloconv").exists()


def test_the_notebook_runs(tmp_path):
    notebook = nbformat.read(shutil.copy(ROOT / "notebooks" / "tour.ipynb", tmp_path), 4)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("all 10647 boxes" in output.get("text", "") for output in outputs)
    assert any("it feeds BGR" in output.get("text", "") for output in outputs)
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 3


def test_the_fine_tuning_notebook_runs_and_teaches_the_model(tmp_path):
    notebook = nbformat.read(shutil.copy(ROOT / "notebooks" / "fine-tune.ipynb", tmp_path), 4)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    printed = "".join(output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", ()))
    before, after = map(float, re.findall(r"mAP50 \w+: ([\d.]+)", printed))
    print(before, after)
    assert before < 0.5
    assert after > 0.9
    assert printed.count("Verified") == 2

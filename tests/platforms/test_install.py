"""The supported Pythons, the tested versions, and libraries that do not load."""

import os
import re
import runpy
import subprocess
import sys
import tomllib
from unittest import mock

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

import yoloconv
from tests.support import DEMO, FAULTS, ROOT, SAMPLES, files_in, on_linux
from yoloconv.libraries import LIBRARIES, install_command

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
PYTHONS = re.search(r"PYTHONS := (.*)", (ROOT / "Makefile").read_text("utf-8"))[1].split()
SCENE = SAMPLES / "scene-1.jpg"
VIDEO = FAULTS / "videos/intact/trimmed-90.mp4"


def requirements(*extras):
    lines = [*PROJECT["dependencies"], *(line for extra in extras for line in PROJECT["optional-dependencies"][extra])]
    return [Requirement(line) for line in lines if not line.startswith("yoloconv")]


@pytest.mark.parametrize("minor", range(8, 17))
def test_the_supported_pythons_are_the_same_everywhere(minor):
    version = f"3.{minor}"
    is_supported = version in PYTHONS
    assert (version in SpecifierSet(PROJECT["requires-python"])) == is_supported
    assert (f"Programming Language :: Python :: {version}" in PROJECT["classifiers"]) == is_supported
    check_python = runpy.run_path(str(ROOT / "make.py"))["check_python"]
    with mock.patch("sys.version_info", (3, minor, 0)), mock.patch("sys.exit") as refuse:
        check_python()
    assert refuse.called != is_supported
    if refuse.called:
        assert re.fullmatch(f"error: yoloconv needs Python 3.11 to 3.14, and this is {version}.*", *refuse.call_args[0])


def test_ci_runs_both_ends():
    assert re.findall(r"\.ci/python ([\d.]+)", (ROOT / ".ci/run").read_text()) == [PYTHONS[0], PYTHONS[-1]]


@pytest.mark.parametrize("python", PYTHONS)
def test_the_constraints_give_each_python_one_allowed_version(python):
    pinned = {}
    for line in (ROOT / "constraints.txt").read_text().splitlines()[1:]:
        assert re.fullmatch(r"[\w-]+==[\w.]+(; python_version[^/]*)?", line)
        pin = Requirement(line)
        if pin.marker is None or pin.marker.evaluate({"python_version": python}):
            assert pin.name not in pinned
            pinned[pin.name] = str(pin.specifier).removeprefix("==")
    for requirement in requirements(*PROJECT["optional-dependencies"]):
        assert pinned[canonicalize_name(requirement.name)] in requirement.specifier, requirement


def test_every_dependency_can_be_named_when_it_breaks():
    packages = {requirement.name for requirement in requirements("onnx", "eval", "heic", "cluster")}
    assert {library.package for library in LIBRARIES.values()} == packages | {"openvino", "supervision"}
    for package, extra, _ in LIBRARIES.values():
        assert not extra or package in {requirement.name for requirement in requirements(extra)}


@on_linux
def test_the_first_pattern_rule_that_fits_is_the_right_one():
    """macOS has make 3.81, which takes that one. Later versions take the most specific."""
    rules = subprocess.run(["make", "-rpq", "always"], cwd=ROOT, capture_output=True, text=True).stdout
    patterns = re.findall(r"(?m)^([^#\s]*%\S*):", rules)
    assert {"build/%.onnx", "build/%-int8.onnx"} <= set(patterns)
    for number, later in enumerate(patterns):
        for earlier in patterns[:number]:
            assert not re.fullmatch(re.escape(earlier).replace("%", ".+"), later), f"{earlier} hides {later}"


def run_with_broken(module, code, folder, *arguments):
    """`code` is what the module has become. None leaves only its folder, as half an uninstall does."""
    site = folder / "site"
    (site / module).mkdir(parents=True)
    if code is not None:
        (site / module / "__init__.py").write_text(code)
    start = f"""
import importlib.machinery as m, sys
class First:
    def find_spec(name, *_):
        return m.PathFinder.find_spec(name, [{str(site)!r}]) if name == {module!r} else None
sys.modules.pop({module!r}, None)
sys.meta_path.insert(0, First)
from yoloconv.cli import main
sys.exit(main())
"""
    command = [sys.executable, "-c", start, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize(
    ("module", "command"),
    [
        pytest.param("tensorflow", ("convert", DEMO), marks=pytest.mark.portable),
        ("tensorflow", ("optimize", FAULTS / "graphs/ref-switch.pb", "-o", "m.pb")),
        ("keras", ("convert", DEMO, "-o", "m.keras")),
        ("ai_edge_litert", ("convert", DEMO, "-o", "m.tflite")),
        ("onnxruntime", ("detect", DEMO, SCENE, "--engine", "onnxruntime")),
        ("av", ("detect", DEMO, VIDEO)),
        ("h5py", ("inspect", FAULTS / "checkpoints/depthwise/model.h5")),
        ("matplotlib", ("eval", DEMO, SAMPLES, "--report", "r.html")),
        ("yaml", ("eval", DEMO, FAULTS / "labels/rf/data.yaml")),
        ("numpy", ("inspect", "yolov3")),
        ("cv2", ("detect", DEMO, SCENE)),
        ("filelock", ("convert", DEMO, "-o", "m.onnx")),
        ("google", ("convert", DEMO, "-o", "m.onnx")),
    ],
)
def test_a_broken_library_is_named_with_its_error_and_the_remedy(module, command, tmp_path):
    done = run_with_broken(module, "raise AttributeError('no _tf_api_names')", tmp_path, *command)
    package = LIBRARIES[module].package
    cause, _, remedy = done.stderr.splitlines()
    assert done.returncode == 2
    assert f"package {package}, which is installed but does not load (AttributeError: no _tf_api_names)" in cause
    assert re.search(r"-m pip install --constraint .*constraints\.txt.? --force-reinstall ", remedy)
    assert remedy.endswith(package)
    assert [name for name in files_in(tmp_path) if not name.startswith("site/")] == []


def test_opencv_after_its_twin_was_uninstalled(tmp_path):
    done = run_with_broken("cv2", None, tmp_path, "detect", DEMO, SCENE)
    assert done.returncode == 2
    assert "--force-reinstall opencv-python-headless" in done.stderr


def test_a_broken_library_in_a_python_call(tmp_path, monkeypatch):
    (tmp_path / "yaml.py").write_text("raise OSError('DLL load failed')")
    monkeypatch.delitem(sys.modules, "yaml", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(yoloconv.UsageError, match="(?s)pyyaml.*DLL load failed.*Visual C"):
        yoloconv.evaluate(DEMO, FAULTS / "labels/rf/data.yaml")


def test_the_users_own_error_is_not_blamed_on_a_library(demo_detector, tmp_path):
    with pytest.raises(ModuleNotFoundError):
        yoloconv.detect(demo_detector, SCENE, tmp_path, on_record=lambda record: __import__("their_module"))


def test_an_environment_without_pip_is_mended_with_uv(monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    assert install_command("av").startswith("uv pip install --python ")
    assert os.path.basename(sys.executable) in install_command("av")  # noqa: PTH119

"""Name a library that is missing or broken, and the command that mends it."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from types import ModuleType
from typing import NamedTuple

from yoloconv.bundled import CONSTRAINTS
from yoloconv.errors import Message, UsageError, YoloconvError, first_line
from yoloconv.shell import command_line


class Library(NamedTuple):
    package: str  # its name for pip
    extra: str = ""  # the one of ours that brings it
    companions: tuple[str, ...] = ()  # packages that it needs here, and does not ask for itself


LIBRARIES = {  # by the module's name
    "ai_edge_litert": Library("ai-edge-litert"),
    "av": Library("av"),
    "certifi": Library("certifi"),
    "cv2": Library("opencv-python-headless"),
    "distributed": Library("distributed", "cluster"),
    "filelock": Library("filelock"),
    "flatbuffers": Library("flatbuffers"),
    "google": Library("protobuf"),
    "h5py": Library("h5py"),
    "jinja2": Library("jinja2", "eval"),
    "keras": Library("keras", companions=("tensorflow",)),
    "matplotlib": Library("matplotlib", "eval"),
    "numpy": Library("numpy"),
    "onnx": Library("onnx", "onnx"),
    "onnxruntime": Library("onnxruntime", "onnx"),
    "openvino": Library("openvino"),
    "packaging": Library("packaging"),
    "PIL": Library("pillow"),
    "pillow_heif": Library("pillow-heif", "heic"),
    "platformdirs": Library("platformdirs"),
    "supervision": Library("supervision"),
    "tensorflow": Library("tensorflow"),
    "threadpoolctl": Library("threadpoolctl"),
    "tqdm": Library("tqdm"),
    "yaml": Library("pyyaml"),
}


@contextmanager
def library_errors(purpose: str = "yoloconv") -> Iterator[None]:
    """Around code that imports libraries. A broken one may raise anything, so the traceback tells whose error it is."""
    try:
        yield
    except (YoloconvError, MemoryError):
        raise
    except Exception as cause:
        modules = _libraries_at_fault(cause)
        if not modules:
            raise
        raise UsageError(*_explained(modules, purpose, cause)) from cause


def install_command(*requirements: str) -> str:
    """For the environment that is running, which pipx and uv keep apart from the user's own pip."""
    if find_spec("pip"):
        return command_line([sys.executable, "-m", "pip", "install", *requirements])
    return command_line(["uv", "pip", "install", "--python", sys.executable, *requirements])


def tested_install_command(*requirements: str) -> str:
    return install_command("--constraint", str(CONSTRAINTS), *requirements)


def _libraries_at_fault(error: Exception) -> list[str]:
    """Those whose import was under way, and the one that lacks what was asked of it. The last is the cause."""
    modules: list[str] = []
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name == "<module>":
            modules.append(frame.f_globals.get("__name__", ""))
    if isinstance(error, ImportError) and error.name:
        modules.append(error.name)
    # Uninstalling one of two OpenCV packages leaves a folder, which Python imports as a module with nothing in it.
    if isinstance(error, AttributeError) and isinstance(error.obj, ModuleType) and not vars(error.obj).get("__file__"):
        modules.append(error.obj.__name__)
    top_levels = (module.partition(".")[0] for module in modules)
    return [module for module in top_levels if module in LIBRARIES]


def _explained(modules: list[str], purpose: str, cause: Exception) -> Message:
    library = LIBRARIES[modules[-1]]
    needs = f"{purpose} needs the package {library.package}"
    if find_spec(modules[-1]):
        error = f"{type(cause).__name__}: {first_line(cause)}"
        # This also reinstalls what they depend on, since a version of that is often the cause.
        packages = dict.fromkeys(LIBRARIES[module].package for module in modules)
        command = tested_install_command("--force-reinstall", *packages)
        remedy = "Install its tested version"
        if "DLL" in str(cause):  # Windows lacks it until some program brings it
            remedy = "Install Microsoft's Visual C++ Redistributable. If that does not help, install its tested version"
        return Message(f"{needs}, which is installed but does not load ({error}).", f"{remedy}:\n  {command}")
    origin = f" It belongs to yoloconv's [{library.extra}] extra." if library.extra else ""
    command = tested_install_command(library.package, *library.companions)
    return Message(f"{needs}, which is not installed.{origin}", f"Install it:\n  {command}")

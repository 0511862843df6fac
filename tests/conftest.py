import logging
import os
import sys
from typing import NamedTuple
from unittest import mock

import pytest

import yoloconv
from tests.support import DEMO, SUFFIXES
from yoloconv.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def no_public_downloads(tmp_path_factory, monkeypatch):
    """A test that asks for official weights gets an empty cache and a mirror that is an empty folder."""
    base = tmp_path_factory.getbasetemp()
    monkeypatch.setenv("YOLOCONV_CACHE", os.fspath(base / "no-cache"))
    monkeypatch.setenv("YOLOCONV_MIRROR", (base / "no-mirror").as_uri())


@pytest.fixture
def cli(capsys):
    def run(*arguments, on_terminal=False):
        with mock.patch.object(sys.stderr, "isatty", lambda: on_terminal):
            status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def facts(caplog):
    """What `inform` has said since the last call."""
    caplog.set_level(logging.INFO, "yoloconv")

    def said():
        text = "\n".join(caplog.messages)
        caplog.clear()
        return text

    return said


@pytest.fixture(scope="session")
def demo_exports(tmp_path_factory):
    """The demonstration model in each format, by suffix."""
    folder = tmp_path_factory.mktemp("demo")
    return {
        export.path.suffix: export.path for export in yoloconv.convert(DEMO, None, [folder / f"m{s}" for s in SUFFIXES])
    }


@pytest.fixture(scope="session")
def demo_detector(demo_exports):
    return yoloconv.Detector(demo_exports[".tflite"])

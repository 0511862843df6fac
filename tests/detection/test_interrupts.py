"""Ctrl-C at the worst moment ends the run."""

import subprocess
import sys

import pytest

from tests.support import copies

# The signal comes when the main thread has just taken a lock that a worker has yet to need.
PROGRAM = """
import signal, sys, threading
import yoloconv
from concurrent.futures import Future

method, model, images, output = sys.argv[1:]
enter, fired = threading.Condition.__enter__, []

def interrupted_enter(self):
    held, caller = enter(self), sys._getframe(1)
    future = caller.f_locals.get("self")
    if threading.current_thread() is threading.main_thread() and caller.f_code.co_name == method and not fired:
        if method == "acquire" or (isinstance(future, Future) and future._state == "RUNNING"):
            fired.append(True)
            signal.raise_signal(signal.SIGINT)
    return held

signal.signal(signal.SIGINT, signal.default_int_handler)
def arm(record):
    threading.Condition.__enter__ = interrupted_enter
try:
    yoloconv.detect(model, images, output, workers=2, on_record=arm)
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.parametrize("method", ["acquire", "done", "result"])  # `submit` calls the first
def test_ctrl_c_inside_the_thread_pool_does_not_hang(method, demo_exports, tmp_path):
    images = copies(tmp_path / "pictures", *(f"{number}.jpg" for number in range(100)))
    command = [sys.executable, "-c", PROGRAM, method, demo_exports[".tflite"], images, tmp_path / "out"]
    assert subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=60, check=True).stdout == "interrupted\n"

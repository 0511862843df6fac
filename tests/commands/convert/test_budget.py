"""--max-ram and --max-bytes. `make check-micro` holds the figure for RAM to TFLite Micro's own."""

from functools import partial

import pytest

import yoloconv
from tests.support import DEMO, SAMPLES, SHARED, files_in, needs_shared, trained
from yoloconv.formats.tflite.memory import PlannedOp, PlannedTensor, peak_ram
from yoloconv.options.values import byte_count

INT8 = {"quantize": "int8", "calibration": SAMPLES / "scene-1.jpg", "verify": False}


def ram_of(path, **options):
    return yoloconv.inspect(path, **options).details["peak_ram_bytes"]


@pytest.mark.parametrize(("text", "count"), [("512kB", 512_000), ("512KiB", 524_288), ("1.1 MB", 1_100_000), (7, 7)])
def test_sizes(text, count):
    assert byte_count(text) == count


@pytest.mark.parametrize("text", ["512k", "0", "-1", "1,000", "many"])
def test_an_unclear_size_is_refused(text):
    with pytest.raises(yoloconv.UsageError, match="is not a size in bytes"):
        byte_count(text)


def test_lifetimes_worked_out_by_hand():
    tensors = [
        PlannedTensor(name, [size], size, False) for name, size in zip("abcd", (1600, 3200, 6400, 16), strict=True)
    ]
    chain = [PlannedOp("RELU", [n], [n + 1]) for n in range(3)]
    plain = peak_ram(tensors, chain, [0], [3])
    with_shortcut = peak_ram(tensors, [*chain[:2], PlannedOp("ADD", [2, 0], [3])], [0], [3])
    assert plain.at == "c"
    assert with_shortcut.size_bytes - plain.size_bytes == 1600
    assert 3200 + 6400 < plain.size_bytes < 3200 + 6400 + 3000


@pytest.mark.parametrize("options", [INT8, {"verify": False}], ids=["int8", "float"])
@pytest.mark.parametrize("outputs", ["raw", "boxes", "nms"])
def test_the_figures_beforehand_are_the_files(outputs, options, tmp_path):
    convert = partial(yoloconv.convert, DEMO, None, tmp_path / "m.tflite", size=96, outputs=outputs, **options)
    (export,) = convert()
    ram = ram_of(export.path)
    assert (
        convert(max_ram=ram, max_bytes=export.size_bytes)[0].size_bytes
        == yoloconv.inspect(export.path).details["bytes"]
    )
    with pytest.raises(yoloconv.UsageError, match=f"(?s)needs {ram:,} bytes in TFLite Micro.*Use --size 96x64"):
        convert(max_ram=ram - 1)
    with pytest.raises(yoloconv.UsageError, match=f"takes {export.size_bytes:,} bytes"):
        convert(max_bytes=export.size_bytes - 1)
    if outputs == "raw":
        details = yoloconv.inspect(DEMO.with_suffix(".cfg"), size=96).details
        assert details["int8_peak_ram_bytes" if options is INT8 else "peak_ram_bytes"] == ram


def test_a_budget_that_cannot_be_met_is_refused_before_the_slow_work(tmp_path, monkeypatch):
    monkeypatch.setattr("yoloconv.quantization.int8.Observer", None)
    convert = partial(yoloconv.convert, DEMO, None, tmp_path / "m.tflite")
    with pytest.raises(yoloconv.UsageError, match=r"(?s)even at 32x32.*--quantize int8 makes it about \d"):
        convert(max_ram="10kB")
    with pytest.raises(yoloconv.UsageError, match=r"--outputs raw makes it about .* and then --classes"):
        convert(max_bytes="100kB", **INT8)
    assert files_in(tmp_path) == []


@needs_shared
def test_a_firmwares_budget_in_one_command(cli, tmp_path):
    options = "--classes person --outputs raw --quantize int8 --max-ram 512kB --max-bytes 600kB --calibration"
    path = tmp_path / "fw.tflite"
    done = cli("convert", trained("yolo-fastest-1.1"), "-o", path, *options.split(), SHARED / "coco/calibration")
    assert done.status == 0
    assert "Verified" in done.out
    assert "192x160 is the largest size that fits" in done.err
    assert 459_696 <= ram_of(path) <= 512_000
    assert path.stat().st_size <= 600_000

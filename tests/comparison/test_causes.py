"""Each mistake of a program is named, alone and with OpenCV's resize."""

import onnx
import pytest
from PIL import Image, ImageFilter

import yoloconv
from tests.helpers.programs import write_output
from tests.support import DEMO, SHARED, needs_shared, trained
from training.scenes import TESTING, write_scenes

# The words of the cause, the model's resize mode, and how the program is run.
MISTAKES = {
    "BGR": ("stretch", ["bgr"], {}),
    "255 times too small": ("stretch", ["small"], {}),
    "255 times too large": ("stretch", ["large"], {}),
    "it letterboxes": ("stretch", ["letterbox"], {}),
    "it stretches": ("letterbox", [], {}),
    "bars off the boxes": ("letterbox", ["letterbox", "bars"], {}),
    "EXIF": ("stretch", ["exif"], {}),
    "lack the objectness": ("stretch", ["objectness"], {}),
    "x and y swapped": ("stretch", ["swapped"], {}),
    "centres and corners": ("stretch", ["centres"], {}),
    "threshold is about 0.5": ("stretch", [], {"threshold": 0.5}),
    "threshold is about 0.1": ("stretch", [], {"threshold": 0.1}),
    "(NMS) is about 0.7": ("stretch", [], {"iou": 0.7}),
    "across classes": ("stretch", ["agnostic"], {}),
    "off by one": ("stretch", ["one"], {}),
}
REAL = pytest.param("real", marks=[needs_shared, pytest.mark.sweep])


@pytest.fixture(scope="module", params=["demo", REAL])
def world(request, tmp_path_factory):
    """Models by resize mode, and 24 pictures that are not square. Two have an EXIF rotation."""
    folder = tmp_path_factory.mktemp("world")
    (folder / "photos").mkdir()
    is_real = request.param == "real"
    sources = (SHARED / "coco/images/val" if is_real else write_scenes(folder / "scenes", 24, TESTING)).glob("*.jpg")
    for number, source in enumerate(sorted(sources)[:24]):
        image = Image.open(source).convert("RGB")
        image = image if is_real else image.resize((500 + 7 * number, 380)).filter(ImageFilter.GaussianBlur(2))
        exif = Image.Exif()
        if number in (3, 9):
            exif[0x0112] = 6
            image = image.rotate(90, expand=True)
        image.save(folder / "photos" / source.name, exif=exif, quality=95)
    weights = trained("yolo-fastest-1.1") if is_real else DEMO
    options = {"size": 320 if is_real else 192, "verify": False}
    models = {
        mode: yoloconv.convert(weights, None, folder / f"{mode}.onnx", resize=mode, **options)[0].path
        for mode in ("stretch", "letterbox")
    }
    return models, sorted((folder / "photos").iterdir())


def compared(world, folder, mode, habits, settings):
    models, pictures = world
    printed = write_output(models[mode], pictures, folder / "printed.jsonl", *habits, **settings)
    return yoloconv.compare(models[mode], printed, pictures[0].parent, nms_kind="default")


@pytest.mark.parametrize("resize", [[], ["opencv"]], ids=["alone", "with OpenCV"])
@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_named(words, resize, world, tmp_path):
    mode, habits, settings = MISTAKES[words]
    result = compared(world, tmp_path, mode, habits + resize, settings)
    wanted = ["OpenCV", words] if resize and result.same + result.changed + result.new else [words]
    assert not result.passed and len(result.cause) == len(wanted), result.cause
    assert all(part in cause for part, cause in zip(wanted, result.cause, strict=True)), result.cause
    assert "But the program" not in result.explanation


@pytest.mark.parametrize(("mode", "habits"), [("stretch", []), ("letterbox", ["letterbox"])])
def test_a_right_program_passes_and_opencvs_resize_alone_is_named(mode, habits, world, tmp_path):
    result = compared(world, tmp_path, mode, habits, {})
    assert result.passed and result.pictures == 24 and result.same > 48
    (cause,) = compared(world, tmp_path, mode, [*habits, "opencv"], {}).cause
    assert "OpenCV" in cause


def test_another_model_gets_no_cause(world, tmp_path):
    models, pictures = world
    model = onnx.load(models["stretch"])
    kernel = next(tensor for tensor in model.graph.initializer if len(tensor.dims) == 4)
    kernel.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(kernel) * 0.8, kernel.name))
    printed = write_output(model.SerializeToString(), pictures, tmp_path / "printed.jsonl")
    result = yoloconv.compare(printed, models["stretch"], pictures[0].parent)
    assert not result.passed and not result.cause and "None of the usual mistakes" in result.explanation


def test_half_a_pixel_is_told_from_a_fault(world, tmp_path):
    models, pictures = world
    printed = write_output(models["letterbox"], pictures, tmp_path / "printed.jsonl", "letterbox", "whole")
    result = yoloconv.compare(models["letterbox"], printed, pictures[0].parent, nms_kind="default", pixel_tolerance=0.3)
    assert len(result.cause) == 1 and "no fault" in result.remedy[0]

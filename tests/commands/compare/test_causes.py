"""Each mistake of a program is named, alone and with OpenCV's resize."""

import json
import shutil

import onnx
import pytest
from PIL import Image, ImageFilter

import yoloconv
from tests.helpers.programs import write_output
from tests.support import DEMO, SAMPLES, SHARED, needs_shared, trained
from training.scenes import TESTING, write_scenes
from yoloconv.commands.compare import causes, mistakes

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
    "whole pixels": ("stretch", ["int"], {}),
    "off by one": ("stretch", ["one"], {}),
}
REAL = pytest.param("real", marks=[needs_shared, pytest.mark.sweep])


@pytest.fixture(scope="module", params=["demo", REAL])
def world(request, tmp_path_factory):
    """Models by resize mode, and 24 images that are not square. Two have an EXIF rotation."""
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
    models, images = world
    printed = write_output(models[mode], images, folder / "printed.jsonl", *habits, **settings)
    return yoloconv.compare(models[mode], printed, images[0].parent, nms_kind="default")


@pytest.mark.parametrize("resize", [[], ["opencv"]], ids=["alone", "with OpenCV"])
@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_named(words, resize, world, tmp_path):
    mode, habits, settings = MISTAKES[words]
    result = compared(world, tmp_path, mode, habits + resize, settings)
    wanted = ["OpenCV", words] if resize and result.same + result.changed + result.new else [words]
    assert not result.passed, result.cause
    assert len(result.cause) == len(wanted), result.cause
    assert all(part in cause for part, cause in zip(wanted, result.cause, strict=True)), result.cause
    assert "But the program" not in result.explanation


@pytest.mark.parametrize(("mode", "habits"), [("stretch", []), ("letterbox", ["letterbox"])])
def test_a_right_program_passes_and_opencvs_resize_alone_is_named(mode, habits, world, tmp_path):
    result = compared(world, tmp_path, mode, habits, {})
    assert result.passed
    assert result.pictures == 24
    assert result.same > 48
    (cause,) = compared(world, tmp_path, mode, [*habits, "opencv"], {}).cause
    assert "OpenCV" in cause


def test_another_model_gets_no_cause(world, tmp_path):
    models, images = world
    model = onnx.load(models["stretch"])
    kernel = next(tensor for tensor in model.graph.initializer if len(tensor.dims) == 4)
    kernel.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(kernel) * 0.8, kernel.name))
    printed = write_output(model.SerializeToString(), images, tmp_path / "printed.jsonl")
    result = yoloconv.compare(printed, models["stretch"], images[0].parent)
    assert not result.passed
    assert not result.cause
    assert "None of the usual mistakes" in result.explanation


def test_half_a_pixel_is_told_from_a_fault(world, tmp_path):
    models, images = world
    printed = write_output(models["letterbox"], images, tmp_path / "printed.jsonl", "letterbox", "whole")
    result = yoloconv.compare(models["letterbox"], printed, images[0].parent, nms_kind="default", pixel_tolerance=0.3)
    assert len(result.cause) == 1
    assert "no fault" in result.remedy[0]


def test_what_only_some_rivals_have_is_a_candidate():
    rivals = [(row, row.variants[0]) for row in mistakes.AFTER_THE_MODEL[:2]]
    shared = mistakes.BEFORE_THE_MODEL[1], {}
    found = causes._agreed([(shared, rival) for rival in rivals], "")
    assert found.cause == (shared[0].cause,)
    assert found.candidates == tuple(row.cause for row, _ in rivals)


@needs_shared
def test_a_cause_is_not_named_beside_its_rival(tmp_path):
    model = trained("yolo-fastest-1.1")
    yoloconv.detect(yoloconv.Detector(model, nms_kind="default"), SHARED / "photos", tmp_path, pictures=False)
    result = yoloconv.compare(model, tmp_path / "detections.jsonl", SHARED / "photos")
    assert not result.cause
    assert any("greedynms" in candidate for candidate in result.candidates)


def test_another_input_size_is_named(demo_exports, tmp_path):
    photos = sorted(SAMPLES.glob("*.jpg"))[:3]
    yoloconv.detect(yoloconv.Detector(DEMO, size=320), photos, tmp_path / "out", pictures=False)
    printed = shutil.copy(tmp_path / "out/detections.jsonl", tmp_path / "printed.jsonl")
    assert yoloconv.compare(DEMO, printed, photos).cause == ("it runs the model at 320x320",)
    assert "input size of 416x416" in yoloconv.compare(demo_exports[".onnx"], printed, photos).explanation
    assert "320x320" in yoloconv.compare(demo_exports[".onnx"], tmp_path / "out", photos).candidates[0]


def test_empty_rows_are_named_and_the_search_is_bounded(world, tmp_path, monkeypatch):
    models, images = world
    printed = write_output(models["stretch"], images, tmp_path / "printed.jsonl")
    lines = [json.loads(line) for line in printed.read_text().splitlines()]
    for line in lines:
        line["detections"] += [{"class_id": 0, "score": 0, "box": [0, 0, 0, 0]}] * 90
    printed.write_text("\n".join(map(json.dumps, lines)))
    (cause,) = yoloconv.compare(models["stretch"], printed, images, nms_kind="default").cause
    assert "empty rows" in cause
    monkeypatch.setattr(causes, "_MOST_SECONDS", 0)
    assert "gave up" in yoloconv.compare(models["stretch"], printed, images).explanation

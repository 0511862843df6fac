"""The range and the channel order in which a model takes its pixels."""

import numpy as np
import onnx
import pytest

import yoloconv
from tests.foreign.test_endings import SCENE, assert_same_objects
from tests.helpers.endings import Graph
from tests.importing.test_derivation import MEAN, STD, edited, questions_of, stripped
from tests.support import DEMO, SHARED, needs_shared, trained
from yoloconv.boxes.geometry import iou
from yoloconv.darknet.weights import write_weights
from yoloconv.images.resize import fit
from yoloconv.importing.loader import import_model

CFG = DEMO.with_suffix(".cfg")
FASTEST = trained("yolo-fastest-1.1")
COCO = SHARED / "coco/images"


def undoing_imagenet(g, x):
    return g("Add", g("Mul", x, STD[:, None, None] / 255), MEAN[:, None, None] / 255)


def test_the_images_are_tried_before_a_name_is_believed(demo_detector, tmp_path):
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "m.onnx", input_range=1)
    model = onnx.load(export.path)
    del model.metadata_props[:]
    onnx.save(model, export.path)
    assert_same_objects(yoloconv.Detector(export.path, cfg=CFG, images=[SCENE])(SCENE), demo_detector(SCENE))


@pytest.mark.parametrize(
    "options",
    [
        {"input_range": "imagenet"},
        {"input_mean": MEAN.tolist(), "input_std": STD.tolist()},
        {"input_mean": (0.485, 0.456, 0.406), "input_std": (0.229, 0.224, 0.225)},
    ],
)
def test_a_mean_and_a_deviation_can_be_given(options, demo_detector, tmp_path):
    path = edited(stripped((DEMO, None), tmp_path, ".onnx"), undoing_imagenet)
    assert_same_objects(yoloconv.Detector(path, cfg=CFG, **options)(SCENE), demo_detector(SCENE))


@needs_shared
@pytest.mark.parametrize(
    ("edit", "words"), [(lambda g, x: g("Add", x, 128 / 255), "from -0.502"), (undoing_imagenet, "with the mean 123")]
)
def test_a_centred_input_is_found_or_asked(edit, words, facts, tmp_path):
    path = edited(stripped((FASTEST, None), tmp_path, ".onnx"), edit)
    try:
        yoloconv.Detector(path, images=COCO)
    except yoloconv.OpenQuestionError as error:
        assert {"-128", "imagenet"} <= {answer.value for answer in error.questions[0].answers}
    else:
        assert f"takes RGB {words}" in facts()


@needs_shared
def test_photographs_settle_a_plain_range(facts, tmp_path):
    yoloconv.Detector(stripped((FASTEST, None), tmp_path, ".onnx"), images=COCO)
    assert "takes RGB from 0 to 1, by the objects that it finds" in facts()


def trained_on_bgr(weights, folder):
    model = import_model(weights, None)
    first = model.weights[0] | {"kernel": model.weights[0]["kernel"][:, ::-1].copy()}
    write_weights(folder / "bgr.weights", model.network, (first, *model.weights[1:]))
    return weights.with_suffix(".cfg"), folder / "bgr.weights"


def test_weights_that_were_trained_on_bgr(demo_detector, tmp_path):
    files = trained_on_bgr(DEMO, tmp_path)
    assert questions_of(*files, tmp_path / "m.onnx", trained_with="pythonlessons") == ["order"]
    (export,) = yoloconv.convert(*files, tmp_path / "m.onnx", source_order="bgr")
    assert_same_objects(yoloconv.Detector(export.path)(SCENE), demo_detector(SCENE))
    assert export.description.recipe.source_order.value == "bgr"
    assert yoloconv.verify(export.path, cfg=files[0], weights=files[1])


@needs_shared
@pytest.mark.parametrize("order", ["rgb", "bgr"])
def test_photographs_show_the_channel_order(order, tmp_path):
    weights = trained("yolov4-tiny")
    cfg, weights = trained_on_bgr(weights, tmp_path) if order == "bgr" else (weights.with_suffix(".cfg"), weights)
    detector = yoloconv.Detector(weights, cfg=cfg, names="coco", trained_with="pythonlessons", images=COCO)
    assert detector.description.recipe.source_order.value == order


def coco_photo(number):
    return sorted(COCO.rglob("*.jpg"))[number]


@needs_shared
@pytest.mark.parametrize("number", [17, 82])
def test_one_image_does_not_settle_the_channel_order(number, tmp_path):
    """In each of these, a model that was trained on RGB does better on BGR."""
    theirs = stripped((trained("yoloface-500k-v2"), None), tmp_path, ".onnx")
    images = [coco_photo(number)]
    assert questions_of(theirs, None, tmp_path / "m.onnx", source_range=1, images=images) == ["order"]


@needs_shared
@pytest.mark.parametrize("number", [38, 40, 85, 102])
def test_false_objects_in_one_image_do_not_settle_the_range(number, tmp_path):
    """In each of these, the model finds faces under one wrong range, and none under the right one."""
    theirs = stripped((trained("yoloface-500k-v2"), None), tmp_path, ".onnx")
    images = [coco_photo(number)]
    assert questions_of(theirs, None, tmp_path / "m.onnx", source_order="rgb", images=images) == ["range"]


@needs_shared
def test_one_image_does_not_overrule_what_the_weights_suggest(tmp_path):
    theirs = stripped((trained("yolo-fastest-1.1-xl"), None), tmp_path, ".onnx")
    images = [coco_photo(116)]  # its objects are found again only under ImageNet's range
    options = {"names": "coco", "source_order": "rgb", "images": images}
    assert questions_of(theirs, None, tmp_path / "m.onnx", **options) == ["range"]


def as_yolox(path):
    """Rows for strides 8, 16 and 32, from BGR of 0 to 255. It finds what is pure blue, in cells of its size."""
    graph = onnx.helper.make_graph([], "x", [onnx.helper.make_tensor_value_info("images", 1, [1, 3, 416, 416])], [])
    g = Graph(graph)
    noise = np.random.default_rng(0)
    heads = []
    for stride in (8, 16, 32):
        cells = g("AveragePool", "images", kernel_shape=[stride] * 2, strides=[stride] * 2)
        kernel = noise.normal(0, 1e-4, (8, 3, 1, 1))
        kernel[4:6, :, 0, 0] = np.array([1, -1, -1]) * (0.09 if stride == 32 else 0.001)
        x = g("Reshape", g("Conv", cells, kernel, np.array([0.5, 0.5, -0.1, -0.1, -9, -2, -1, -2.0])), [1, 8, -1])
        heads.append(g("Transpose", x, perm=[0, 2, 1]))
    rows = g("Concat", *heads, axis=1)
    graph.output.add(name=g("Concat", g.columns(rows, 0, 4), g("Sigmoid", g.columns(rows, 4, 8)), axis=2))
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def test_yolox_is_fed_as_its_own_program_feeds_it(facts, tmp_path):
    image = np.zeros((224, 416, 3), np.uint8)
    image[64:96, 128:160, 2] = 180
    image[160:192, 320:352, 0] = 180
    found = yoloconv.Detector(as_yolox(tmp_path / "m.onnx"), images=[image], input_range=255)(image)
    assert "takes BGR from 0 to 255" in facts()
    assert iou(found.boxes_xyxy, np.array([128, 64, 160, 96])) == pytest.approx(
        [0.81, 0.81], abs=0.01
    )  # for two classes


def test_top_left_placing():
    fitted, placement = fit(np.zeros((10, 20, 3), np.uint8), (3, 40, 40), "top-left")
    assert (fitted[:20] == 0).all()
    assert (fitted[20:] == 114).all()
    assert placement.offset_xy == (0, 0)


def test_david8862s_names_do_not_settle_a_later_models_decoding(tmp_path):
    (tmp_path / "swish.cfg").write_text(CFG.read_text().replace("leaky", "swish", 1))
    path = stripped((tmp_path / "swish.cfg", DEMO), tmp_path, ".onnx", outputs="raw")
    model = onnx.load(path)
    next(node for node in model.graph.node if node.op_type == "Conv").name = "predict_conv_1"
    onnx.save(model, path)
    anchors = import_model(DEMO, None).recipe.anchors.value
    with pytest.raises(yoloconv.OpenQuestionError, match="How are its heads decoded"):
        yoloconv.Detector(path, input_range=1, anchors=anchors)
    assert questions_of(path, None, tmp_path / "out.onnx", anchors=anchors) == ["trainer"]

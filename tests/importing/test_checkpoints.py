"""Checkpoints and exports of the ports. Those in the outside data were saved by the ports' own code."""

import json
import lzma
import os
import pickle
import shutil
import tarfile

import h5py
import numpy as np
import pytest

import yoloconv
from tests.helpers.checkpoints import save_h5, save_pt, state_dict
from tests.support import (
    DEMO,
    SAMPLES,
    SHARED,
    SUFFIXES,
    assert_matches_darknet,
    expects_warnings,
    files_in,
    needs_shared,
    outputs_of,
    python,
    trained,
)
from yoloconv.boxes.geometry import Candidates, centres
from yoloconv.boxes.nms import suppress
from yoloconv.bundled import bundled_cfg
from yoloconv.contract.decoding import score_rows
from yoloconv.darknet.parser import parse, with_classes
from yoloconv.darknet.sections import read_cfg
from yoloconv.importing.loader import import_model
from yoloconv.options.weights import ImportOptions
from yoloconv.reference.forward import run
from yoloconv.reference.synthetic import builtin_image

CFG = DEMO.with_suffix(".cfg")
QUICK = [
    "qqwweee-tiny/trained_weights_final.h5",
    "ultralytics-tiny-legacy-thop/last.pt",
    "ultralytics-tiny-half/last.pt",
    "hunglc007-v4-tiny/checkpoints",
    "bubbliiiing-v4-tiny/best_epoch_weights.pth",
    "eriklindernoren-tiny-onnx/model.onnx",
]
CHECKPOINTS = [
    "qqwweee-tiny/model.h5",
    "qqwweee-full/model.h5",
    "qqwweee-full/trained_weights_final.h5",
    *(f"ultralytics-{kind}/last.pt" for kind in ("tiny-zip", "tiny-2019", "full")),
    *(f"eriklindernoren-{kind}/yolov3_ckpt_99.pth" for kind in ("tiny", "tiny-module", "full")),
    *(f"zzh8829-{kind}/checkpoints/yolov3_train_9.tf" for kind in ("tiny", "tiny-tf211", "full")),
    "zzh8829-tiny-tf211/saved_model/variables",
    "hunglc007-v4-tiny/saved_model/variables/variables.index",
    "yunyang1994-full/checkpoint/yolov3_test_loss=9.2099.ckpt-30.meta",
    "mystic123-tiny/saved_model",
    "mystic123-full/saved_model/model.ckpt.data-00000-of-00001",
]
EXPORTS = [
    "qqwweee-tiny-exported/frozen.pb",
    "qqwweee-tiny-exported/model.tflite",
    "ultralytics-tiny-onnx/last.onnx",
    "eriklindernoren-v4-tiny-onnx/model.onnx",
    "zzh8829-tiny-tf211/saved_model",
    "hunglc007-v4-tiny/saved_model",
    "hunglc007-v4-tiny-tflite/yolov4-tiny.tflite",
    "bubbliiiing-v4-tiny-onnx/models.onnx",
    "yunyang1994-full/yolov3.pb",
    "mystic123-tiny/frozen_darknet_yolov3_model.pb",
    "mystic123-tiny/frozen_darknet_yolov3_model_nchw.pb",
]


def swept(names):
    return [pytest.param(name, marks=pytest.mark.sweep) for name in names]


def variant_of(name):
    """Where the file does not tell which of a port's variants wrote it."""
    if "2019" in name:
        return "ultralytics-2019"
    port = name.partition("-")[0]
    is_checkpoint = name.endswith((".pt", "checkpoints", ".index"))
    return port if is_checkpoint and port in ("ultralytics", "hunglc007") else None


@pytest.fixture
def unpacked(tmp_path):
    def unpack(name):
        folder, first, *_ = name.split("/")
        source = SHARED / "trainers" / folder
        if (archive := source / f"{first}.tar.xz").exists():
            with tarfile.open(archive) as packed:
                packed.extractall(tmp_path, filter="data")
        else:
            (tmp_path / first).write_bytes(lzma.decompress((source / f"{first}.xz").read_bytes()))
        return tmp_path / name.partition("/")[2], source, np.load(source / "expected.npz")

    yield unpack
    shutil.rmtree(tmp_path)  # up to a gigabyte


@needs_shared
@pytest.mark.parametrize("name", [*QUICK, *swept(CHECKPOINTS + EXPORTS)])
def test_what_the_port_computed(name, unpacked, tmp_path):
    path, source, expected = unpacked(name)
    cfg = next(source.glob("*-custom.cfg"), None)
    options = {
        "anchors": None if cfg else source / "anchors.txt",
        "trained_with": variant_of(name),
    }
    outputs = [tmp_path / f"out{suffix}" for suffix in SUFFIXES]
    for export in yoloconv.convert(
        *([cfg, path] if cfg else [path, None]), outputs, size=96, names=source / "classes.txt", **options
    ):
        assert_matches_darknet(outputs_of(export.path, expected["image"])[0]["detections"], expected, slack=5)


@needs_shared
@pytest.mark.parametrize("name", [QUICK[-1], *swept([*EXPORTS, *CHECKPOINTS[:2]])])
def test_a_ports_graph_needs_no_bundled_cfg(name, unpacked, monkeypatch, tmp_path):
    path, source, expected = unpacked(name)
    monkeypatch.setattr("yoloconv.importing.stock.ARCHITECTURES", ())
    options = {"size": 96, "anchors": source / "anchors.txt"}
    (export,) = yoloconv.convert(path, None, tmp_path / "out.onnx", **options)
    assert_matches_darknet(outputs_of(export.path, expected["image"])[0]["detections"], expected, slack=5)


@expects_warnings("most of its boxes score above")
@needs_shared
@pytest.mark.parametrize("name", [QUICK[-1], *swept(EXPORTS)])
def test_an_export_gives_its_ports_boxes(name, unpacked):
    path, source, expected = unpacked(name)
    is_raw = name.startswith(("qqwweee", "bubbliiiing"))
    detector = yoloconv.Detector(path, size=96, anchors=source / "anchors.txt" if is_raw else None)
    wanted = score_rows(expected["rows"], 0.25, detector.description.heads)
    wanted = suppress(wanted._replace(boxes_cxcywh=wanted.boxes_cxcywh / 96), 0.45)
    if "nms_count" in expected:
        kept = (
            expected[f"nms_{key}"].reshape(100, -1)[: expected["nms_count"].item()].squeeze()
            for key in ("boxes", "scores", "classes")
        )
        wanted = Candidates(centres(next(kept)), *kept)
    found = detector(expected["image"])
    np.testing.assert_allclose(found.scores, wanted.scores, atol=5e-4)
    assert np.abs(found.relative_boxes[:, None] / wanted.boxes_cxcywh - 1).max(axis=2).min(axis=0).max() < 5e-3


@needs_shared
@pytest.mark.sweep
def test_shadows_attention_and_int8(unpacked, tmp_path):
    path, _, expected = unpacked("yunyang1994-full/checkpoint")
    model = import_model(path, None, ImportOptions(trained_with="yunyang1994-ema"), size=96)
    assert_matches_darknet(
        run(model.network, model.weights, expected["image"]), {"rows": expected["rows_ema"]}, slack=5
    )
    with pytest.raises(yoloconv.WeightsError, match="feat1_att"):
        yoloconv.convert(unpacked("bubbliiiing-v4-tiny-se/best_epoch_weights.pth")[0], None, tmp_path / "m.onnx")
    with pytest.raises(yoloconv.WeightsError, match="rounded to int8"):
        yoloconv.convert(SHARED / "graphs/ssd_mobilenet_v1_uint8_metadata.tflite", None, tmp_path / "m.onnx")


@needs_shared
def test_back_to_darknet(unpacked, cli, tmp_path):
    path, _, expected = unpacked("qqwweee-tiny-exported/frozen.pb")
    command = "convert", "--size", 96, "-o", tmp_path / "my.weights"
    assert "Which anchors was it trained with?" in cli(*command, path).err
    assert cli(*command, path, "--anchors", "default", "--source-range", 1).status == 0
    model = import_model(tmp_path / "my.weights", None)
    assert_matches_darknet(run(model.network, model.weights, expected["image"]), expected, slack=5)
    command = *command, unpacked("hunglc007-v4-tiny/checkpoints")[0], "--anchors", "default"
    assert "--trained-with hunglc007-nearest" in cli(*command).err
    assert "no cfg can say its bilinear upsampling" in cli(*command, "--trained-with", "hunglc007").err


@needs_shared
@pytest.mark.sweep
def test_a_trained_model_comes_back_with_its_own_map(tmp_path):
    weights, images = trained("yolov4-tiny"), SHARED / "coco/images"
    cfg = tmp_path / "m.cfg"  # neither port reads scale_x_y or nms_kind
    cfg.write_text(
        "\n".join(
            x for x in weights.with_suffix(".cfg").read_text().splitlines() if not x.startswith(("scale_x", "nms_k"))
        )
    )
    paths = (
        save_h5(import_model(cfg, weights), tmp_path / "a.h5"),
        save_pt({"model": state_dict(import_model(cfg, weights))}, tmp_path / "b.pt"),
    )
    own, *others = (
        yoloconv.evaluate(yoloconv.Detector(path, cfg=cfg, threshold=0.005, resize="stretch"), images).map50
        for path in (weights, *paths)
    )
    assert own > 0.45
    assert others == pytest.approx([own] * 2, abs=1e-3)


@pytest.mark.parametrize(
    ("stock", "classes", "size"),
    [
        ("yolov3-tiny", 1, (96, 64)),
        pytest.param("yolov3-spp", 2, 64, marks=pytest.mark.sweep),
        pytest.param("yolov4", 4, 64, marks=pytest.mark.sweep),
    ],
)
def test_stock_architectures_are_recognised(stock, classes, size, tmp_path):
    cfg = read_cfg(bundled_cfg(stock))
    text = (
        with_classes(cfg, parse(cfg), classes)
        .text()
        .replace("scale_x_y", "#")
        .replace("mask=0,1,2", "mask=1,2,3" if "tiny" in stock else "mask=0,1,2")
    )
    (tmp_path / "own.cfg").write_text(text)
    model = import_model(tmp_path / "own.cfg", None, size=size, random_seed=0)
    image = builtin_image(model.network.input_shape)
    wanted = {"rows": run(model.network, model.weights, image)}
    (export,) = yoloconv.convert(
        save_h5(model, tmp_path / "m.h5"), None, tmp_path / "out.tflite", size=size, anchors="default"
    )
    assert export.description.recipe.architecture.ground == f"its layers are those of {stock}"
    assert len(export.description.names) == classes
    assert_matches_darknet(outputs_of(export.path, image)[0]["detections"], wanted, slack=5)
    recovered = import_model(export.path, None)
    assert_matches_darknet(run(recovered.network, recovered.weights, image), wanted, slack=5)
    if classes == 1:
        model = import_model(tmp_path / "m.h5", None, ImportOptions(trained_with="yolov3-tf2"), size=size)
        assert (run(model.network, model.weights, image)[:, 5] == 1).all()


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "logs").mkdir()
    return save_h5(import_model(DEMO, None), tmp_path / "logs/ep010-loss3.h5"), save_pt(
        {"model": state_dict(import_model(DEMO, None))}, tmp_path / "logs/last.pt"
    )


def test_every_command_takes_a_checkpoint(saved, cli, demo_detector, tmp_path):
    for path, port in zip(saved, ("keras-yolo3", "ultralytics"), strict=True):
        assert json.loads(cli("inspect", path, "--json").out)["trained_with"] == port
        assert port in cli("inspect", path).out
        found = yoloconv.Detector(path, cfg=CFG, resize="stretch")(SAMPLES / "scene-1.jpg")
        np.testing.assert_allclose(
            np.sort(found.scores), np.sort(demo_detector(SAMPLES / "scene-1.jpg").scores), atol=1e-4
        )
        assert cli("convert", CFG, path, "-o", tmp_path / "m.onnx", "-o", tmp_path / "m.weights").status == 0
        for weights in (path, tmp_path / "m.weights"):
            assert yoloconv.verify(tmp_path / "m.onnx", CFG, weights).passed
    assert {"m.cfg", "m.names"} <= set(files_in(tmp_path))
    scored = json.loads(cli("eval", tmp_path / "logs", SAMPLES, "--cfg", CFG, "--json").out)
    assert [entry["model"] for entry in scored] == list(map(str, saved))
    assert scored[1]["map50"] > 0.9
    code = "import sys, yoloconv; [yoloconv.inspect(path) for path in sys.argv[1:]]; print(*sys.modules)"
    assert not {"tensorflow", "keras", "torch"} & set(python(code, *saved).split())


class Harmful:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_no_code_is_run(saved, tmp_path):
    with pytest.raises(yoloconv.WeightsError, match="mkdir.*runs no code"):
        yoloconv.inspect(save_pt({"model": Harmful(tmp_path / "made")}, tmp_path / "bad.pt"))
    (tmp_path / "legacy.pt").write_bytes(pickle.dumps(Harmful(tmp_path / "made"), 2))
    with pytest.raises(yoloconv.WeightsError, match="runs no code"):
        yoloconv.inspect(tmp_path / "legacy.pt")
    from keras.src.utils.python_utils import func_dump

    function = func_dump(eval(f"lambda x: __import__('os').mkdir({str(tmp_path / 'made')!r})"))
    with h5py.File(saved[0], "a") as file:
        layers = [{"class_name": "Lambda", "config": {"name": "yolo_loss", "function": function}}]
        file.attrs["model_config"] = json.dumps({"class_name": "Model", "config": {"layers": layers}})
    assert len(yoloconv.Detector(saved[0], cfg=CFG)(SAMPLES / "scene-1.jpg")) > 0
    assert not (tmp_path / "made").exists()


def test_bad_files_are_refused_by_name(saved, tmp_path):
    def refusal(path, **options):
        with pytest.raises(yoloconv.YoloconvError) as caught:
            yoloconv.convert(CFG, path, tmp_path / "m.onnx", **options)
        return str(caught.value)

    for path in saved:
        (cut := tmp_path / f"cut{path.suffix}").write_bytes(path.read_bytes()[:-3000])
        assert "damaged or cut off" in refusal(cut)
    state = state_dict(import_model(DEMO, None))
    assert "neck.attention" in refusal(save_pt(state | {"neck.attention": np.ones(3)}, tmp_path / "a.pt"))
    assert "layer 1 " in refusal(save_pt({k: v for k, v in state.items() if ".1." not in k}, tmp_path / "a.pt"))
    for named, kind in ((b"models.yolo\nModel", "YOLOv5"), (b"ultralytics.nn.tasks\nDetectionModel", "YOLOv8")):
        (tmp_path / "v.pt").write_bytes(b"\x80\x02c" + named + b"\n.")
        assert f"is a {kind} model" in refusal(tmp_path / "v.pt")
    (tmp_path / "v.pt").write_bytes(b"\x80\x02Nr\xff\xff\xff\x7f.")
    assert "more values than it holds" in refusal(tmp_path / "v.pt")
    assert "has 2 pairs, but this model has 9" in refusal(saved[0], anchors="1,2,30,40")
    assert "larger than its last" in refusal(saved[0], anchors="30,40,1,2")
    with h5py.File(saved[0], "a") as file:
        del file["conv2d_3/conv2d_3/kernel:0"]
    assert "lacks the layer 'conv2d_3'" in refusal(saved[0])
    with h5py.File(saved[0], "a") as file:
        file.create_dataset("conv2d_3/conv2d_3/kernel:0", (3, 3, 10**6, 10**6), "f4", chunks=(1, 1, 8, 8))
    assert "1000000 filters" in refusal(saved[0])

"""In int8 and fp16, the verifier must tell a mistake from rounding."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import yoloconv
from tests.support import (
    DEMO,
    SAMPLES,
    SHARED,
    TINYS_MASK,
    expects_warnings,
    needs_shared,
    trained,
)
from yoloconv.commands.convert import job as conversion
from yoloconv.darknet.weights import write_weights
from yoloconv.graph.lower import lower
from yoloconv.importing.loader import import_model
from yoloconv.reference.forward import run
from yoloconv.reference.synthetic import builtin_image

CFG, SIZE = DEMO.with_suffix(".cfg"), 192
SCENES = sorted(SAMPLES.glob("*.jpg"))[:3]


def with_heads(change):
    def faulty(network, weights, description):
        changed = replace(description, heads=tuple(map(change, description.heads)))
        return replace(
            lower(network, weights, changed), description=changed if description.outputs == "raw" else description
        )

    return faulty


def exchanged(network, weights, one, other):
    """These two entries of each box, in every head."""
    weights = [dict(blocks) for blocks in weights]
    for head in network.heads:
        order = np.arange(head.shape.channels).reshape(head.decoding.boxes_per_cell, -1)
        order[:, [one, other]] = order[:, [other, one]]
        weights[head.index - 1] = {name: values[order.ravel()] for name, values in weights[head.index - 1].items()}
    return weights


def with_bias(entry, amount):
    def faulty(network, weights, description):
        weights = [{name: values.copy() for name, values in blocks.items()} for blocks in weights]
        for head in network.heads:
            weights[head.index - 1]["bias"][entry :: head.decoding.entries] += amount
        return lower(network, weights, description)

    return faulty


# Each leaves the checksums right, so that only the numbers can show it.
MISTAKES = {
    "anchors": with_heads(
        lambda head: replace(head, anchors_wh=tuple((1.03 * w, 1.03 * h) for w, h in head.anchors_wh))
    ),
    "scale_x_y": with_heads(lambda head: replace(head, scale_x_y=1.1)),
    "classes": lambda network, weights, description: lower(network, exchanged(network, weights, 6, 8), description),
    "x and y": lambda network, weights, description: lower(network, exchanged(network, weights, 0, 1), description),
    "widths": with_bias(2, 0.2),
    "offset": with_bias(1, 1.0),
}


def export(path, quantize, outputs="boxes", **options):
    calibration = SCENES if quantize == "int8" else None
    return yoloconv.convert(
        DEMO, None, path, size=SIZE, quantize=quantize, outputs=outputs, calibration=calibration, **options
    )[0]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return export(tmp_path_factory.mktemp("sound") / "m.tflite", "int8").path


@pytest.mark.parametrize("quantize", ["int8", "fp16", None])
@pytest.mark.parametrize("outputs", ["boxes", "raw", "nms"])
@pytest.mark.parametrize("mistake", [None, *MISTAKES])
def test_a_systematic_mistake_fails_on_any_image(mistake, outputs, quantize, tmp_path, monkeypatch):
    monkeypatch.setattr(conversion, "lower", MISTAKES.get(mistake, lower))
    path = export(tmp_path / "m.tflite", quantize, outputs, verify=False).path
    for images in (None, SAMPLES / "scene-5.jpg"):
        result = yoloconv.verify(path, CFG, DEMO, images=images)
        assert result.passed == (mistake is None), result


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("classes", r"class 1 \(square\) follows the reference's class 3 \(star\)"),
        ("widths", "1.2. times as wide"),
        ("offset", "shifted by .* cells in y"),
    ],
)
def test_stored_rows_are_enough_to_name_it(mistake, message, tmp_path, monkeypatch):
    darknet = import_model(DEMO, None, size=SIZE)
    image = builtin_image(darknet.network.input_shape)
    np.savez(tmp_path / "rows.npz", image=image, rows=run(darknet.network, darknet.weights, image))
    monkeypatch.setattr(conversion, "lower", MISTAKES[mistake])
    result = yoloconv.verify(export(tmp_path / "m.tflite", "int8", verify=False).path, reference=tmp_path / "rows.npz")
    assert not result.passed
    assert re.search(message, result.failure)


def test_other_darknet_files_fail(sound, tmp_path, cli):
    darknet = import_model(DEMO, None)
    (tmp_path / "large.cfg").write_text(
        re.sub(r"(?m)^anchors.*", lambda line: re.sub(r"\d+", lambda n: str(1.3 * int(n[0])), line[0]), CFG.read_text())
    )
    write_weights(tmp_path / "exchanged.weights", darknet.network, exchanged(darknet.network, darknet.weights, 5, 6))
    write_weights(tmp_path / "header.weights", darknet.network, darknet.weights, images_seen=1)
    darknet.weights[3]["bias"][0] += 1e-3
    write_weights(tmp_path / "next.weights", darknet.network, darknet.weights)
    for cfg, weights, status, message in (
        (tmp_path / "large.cfg", DEMO, 1, "Compare the anchors"),
        (CFG, tmp_path / "exchanged.weights", 1, "class 0 (circle) follows"),
        (CFG, tmp_path / "next.weights", 1, "made from other weights"),
        (CFG, tmp_path / "header.weights", 0, "note: the weights' sha256"),
    ):
        outcome = cli("verify", sound, "--cfg", cfg, "--weights", weights)
        assert outcome.status == status
        assert message in outcome.out


def test_an_int8_report_claims_no_more_than_it_did_and_a_tolerance_applies(sound):
    assert "boxes" not in str(yoloconv.verify(sound, CFG, DEMO)).splitlines()[0]
    strict = yoloconv.verify(sound, CFG, DEMO, tolerance=1e-6)
    assert (strict.passed, strict.score_limit) == (False, 1e-6)
    assert "outside the limits" in strict.failure


def test_each_difference_from_the_given_files_is_named(demo_exports, tmp_path):
    assert yoloconv.verify(demo_exports[".tflite"], CFG, DEMO).differences == ()
    text = (
        CFG.read_text()
        .replace("[net]", "[net]\nletter_box=1")
        .replace("[yolo]", "[yolo]\nnms_kind=diounms\nbeta_nms=.5")
    )
    (tmp_path / "m.cfg").write_text(text)
    (tmp_path / "m.names").write_text(DEMO.with_suffix(".names").read_text().replace("star", "Stern"))
    result = yoloconv.verify(demo_exports[".tflite"], tmp_path / "m.cfg", shutil.copy(DEMO, tmp_path / "m.weights"))
    labels = ["the resize mode (letter_box)", "nms_kind", "beta_nms", "the name of class 3", "the cfg's sha256"]
    assert result.passed
    assert [line.partition(" is ")[0] for line in result.differences] == labels
    assert "note: nms_kind is default in the file, and diounms in those given" in str(result)


@needs_shared
@pytest.mark.sweep
@pytest.mark.parametrize("name", sorted(path.name for path in SHARED.glob("models/*")))
@expects_warnings(TINYS_MASK, "rows were compared")
def test_every_sound_model_passes_and_its_exchanged_classes_fail(name, tmp_path):
    darknet, photos = import_model(trained(name), None), sorted((SHARED / "photos").iterdir())
    for quantize, calibration in (("fp16", None), ("int8", SHARED / "coco" / "calibration")):
        options = {
            "quantize": quantize,
            "calibration": calibration,
            "anchors": "default" if darknet.network.heads else None,
        }
        path = yoloconv.convert(trained(name), None, tmp_path / "m.tflite", **options)[0].path
        for images in (None, photos, *photos):
            assert (result := yoloconv.verify(path, weights=trained(name), images=images)).passed, result
    if darknet.network.classes == 80:
        write_weights(tmp_path / "w.weights", darknet.network, exchanged(darknet.network, darknet.weights, 83, 75))
        assert "follows" in yoloconv.verify(path, trained(name).with_suffix(".cfg"), tmp_path / "w.weights").failure


@expects_warnings("only the model's rows were compared")
def test_the_headline_of_int8_says_what_was_compared(tmp_path):
    Image.new("RGB", (64, 64), "gray").save(blank := tmp_path / "blank.png")
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "m.tflite", quantize="int8", calibration=SAMPLES, size=160)
    assert "by its detections" in str(export.verification)
    assert "by the statistics of its rows alone" in str(yoloconv.verify(export.path, None, DEMO, images=blank))

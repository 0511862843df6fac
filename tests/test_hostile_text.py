"""Small files that describe a model or a data set can neither crash a run nor fill the memory."""

import io
import json
import random
import shutil
import zipfile

import pytest

import yoloconv
from tests.support import DEMO, SAMPLES
from yoloconv.files import read_yaml
from yoloconv.foreign.ultralytics import metadata_of

LISTS = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 11))


@pytest.mark.parametrize(
    "text",
    [f'a: &a "{"x" * 400_000} "\nnames: [{"*a, " * 10_000}]\n', f"{LISTS}names: *a10\n", "names: &a [*a]\n"],
    ids=["long", "nested", "circle"],
)
def test_aliases_cannot_blow_up(text, cli, tmp_path):
    (tmp_path / "data.yaml").write_text(f"{text}val: {SAMPLES}\nstride: 32\n")
    done = cli("eval", DEMO, tmp_path / "data.yaml")
    assert done.status == 2
    assert "aliases" in done.err or "not valid YAML" in done.err
    (tmp_path / "g_saved_model").mkdir()
    shutil.copy(tmp_path / "data.yaml", tmp_path / "g_saved_model/metadata.yaml")
    with pytest.raises(yoloconv.ModelError, match="aliases|not valid YAML"):
        metadata_of(tmp_path / "g.pb", "pb")


def test_ordinary_aliases_are_read(tmp_path):
    (tmp_path / "data.yaml").write_text("train: &images photos\nval: *images\n")
    assert read_yaml(tmp_path / "data.yaml", yoloconv.LabelError)["val"] == "photos"


def test_any_damage_to_packed_metadata_is_named(tmp_path):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("metadata.json", json.dumps({"stride": 32, "names": [f"name {n}" for n in range(20)]}))
    errors = set()
    for position in range(len(packed.getvalue())):
        data = bytearray(packed.getvalue())
        data[position] ^= random.Random(position).randrange(1, 256) | 1
        (tmp_path / "m.tflite").write_bytes(data)
        try:
            metadata_of(tmp_path / "m.tflite", "tflite")
        except yoloconv.ModelError as error:
            errors.add(str(error))
    assert len(errors) > 5
    assert all("metadata is damaged" in error for error in errors)


def test_an_openvino_model_is_named(cli, tmp_path):
    (tmp_path / "model.xml").write_text('<?xml version="1.0"?>\n<net name="torch_jit" version="11">\n</net>\n')
    for command in (["inspect"], ["detect", SAMPLES]):
        done = cli(command[0], tmp_path / "model.xml", *command[1:])
        assert done.status == 2
        assert "is an OpenVINO model" in done.err

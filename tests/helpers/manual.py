"""The commands that the manual shows, and the files that they speak of."""

import math
import re
import shlex
import shutil
from functools import partial

import onnx

import yoloconv
from tests.helpers.checkpoints import save_h5, save_pt, state_dict
from tests.helpers.programs import write_output
from tests.support import copies
from yoloconv.importing.class_subset import with_only
from yoloconv.importing.loader import import_model

# They need a network, a camera, a training or another program.
_ELSEWHERE = re.compile(r"download|://|\.onnx 0 |tuned\.keras|^yoloconv demo")


def commands_in(page):
    blocks = re.findall(r"(?s)```(?:sh|console)\n(.*?)```", page.read_text("utf-8"))
    found = re.findall(r"(?m)^(?:\$ )?(yoloconv .*)", "".join(blocks))
    return [command for command in found if not _ELSEWHERE.search(command)]


def furnish(folder, weights, names, photos, size):
    """`photos` is a folder of labelled images."""
    text = re.sub(r"(?m)^(width|height) *=.*", rf"\1={size}", weights.with_suffix(".cfg").read_text())
    for name in ("my", "new"):
        (folder / f"{name}.cfg").write_text(text)
    (folder / "my.names").write_text("\n".join(names))
    (folder / "backup").mkdir()
    for name in ("my.weights", "backup/my_1000.weights"):
        shutil.copy(weights, folder / name)
    shutil.copytree(photos, folder / "photos")
    images = sorted((folder / "photos").glob("*.jpg"))
    copies(folder / "survey", "a.jpg", image=images[0])
    (folder / "data.yaml").write_text("val: photos\n")
    (folder / "valid.txt").write_text("".join(f"photos/{path.name}\n" for path in images))
    (folder / "obj.data").write_text("valid=valid.txt\nnames=my.names\n")
    model = import_model(folder / "my.weights", None)
    save_pt({"model": state_dict(model)}, folder / "last.pt")
    tiny = import_model("yolov3-tiny", None, random_seed=0)
    save_h5(with_only(tiny, tuple(range(len(names)))), folder / "trained.h5")
    anchors = sorted((pair for head in model.network.heads for pair in head.decoding.anchors_wh), key=math.prod)
    (folder / "anchors.txt").write_text(", ".join(f"{w:g},{h:g}" for w, h in anchors[:6]))
    export = partial(yoloconv.convert, folder / "my.weights", None, verify=False)
    export([folder / "my.onnx", folder / "old.pb"])
    export(folder / "fw.tflite", outputs="raw", quantize="int8", calibration=images[:1], size=96)
    for name, outputs in (("theirs.onnx", {"target": "yolov5"}), ("raw-heads.onnx", {"outputs": "raw"})):
        stored = onnx.load(export(folder / name, **outputs)[0].path)
        del stored.metadata_props[:]
        onnx.save(stored, folder / name)
    write_output(folder / "my.onnx", images, folder / "printed.jsonl", "bgr", "opencv")
    return folder


def run(cli, command):
    words = shlex.split(command, comments=True)[1:]
    return cli(*words[: words.index(">") if ">" in words else None])

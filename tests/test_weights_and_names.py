import io
import struct
import zipfile

import numpy as np
import pytest

import yoloconv
from tests.support import CONV, DATA, NET, TINY, head, make_model, network_of, write_seeded_weights
from yoloconv import CfgError, NamesError, WeightsError, YoloconvWarning
from yoloconv.darknet.loading import load_darknet
from yoloconv.darknet.names import read_names
from yoloconv.darknet.weights import read_weights


def zipped(name):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(name, "x" * 100)
    return data.getvalue()


def blank_weights(path, size):
    with path.open("wb") as file:
        file.write(struct.pack("<3iQ", 0, 2, 0, 0))
        file.truncate(size)
    return path


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (zipped("archive/data.pkl"), "PyTorch checkpoint, not a Darknet file"),
        (zipped("yolov3.weights"), "zip archive"),
        (b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19.", "PyTorch"),
        (TINY.encode("utf-16"), "Are the two swapped"),
        (b"\0\0\0", "less than a header"),
        (b"Quota exceeded for this file, try later", "does not start like a Darknet weights file"),
    ],
    ids=range(6),
)
def test_other_files_named_weights(data, message, tmp_path):
    cfg, weights = make_model(tmp_path)
    weights.write_bytes(data)
    with pytest.raises(WeightsError, match=message):
        load_darknet(cfg, weights)


def test_swapped_arguments(tmp_path):
    cfg, weights = make_model(tmp_path)
    with pytest.raises(CfgError, match="Are the two swapped"):
        load_darknet(weights, cfg)


@pytest.mark.parametrize(
    ("size", "message"),
    [
        (35434956, "too long.*\nThey fit yolov3-tiny with classes=80"),
        (
            20 + 4 * (8 * 27 + 32),
            r"ends just before layer 1 \[convolutional\] \(line 12\).\nThis is a backbone-only file",
        ),
        (1502, r"it has 1,502 bytes.* needs 4,020. The file ends inside layer 1 .*\n.*cut off"),
        (4020 + 4 * 8 * 9, "fit this cfg with classes=7"),
        (4020 - 4 * 8 * 18, "fit this cfg with channels=1"),
    ],
)
def test_wrong_size_is_explained(size, message, tmp_path):
    cfg, weights = make_model(tmp_path)
    with pytest.raises(WeightsError, match=message):
        load_darknet(cfg, blank_weights(weights, size))


@pytest.mark.parametrize(
    ("block", "value", "message"),
    [
        ("kernel", np.nan, "1 NaN or infinite"),
        ("bias", np.inf, "1 NaN or infinite"),
        ("variance", -1, "1 negative variances"),
    ],
)
def test_diverged_training(block, value, message, tmp_path):
    files = make_model(tmp_path, edit=lambda weights: weights[1][block].put(3, value))
    with pytest.raises(WeightsError, match=rf"layer 1 \[convolutional\] \(line 12 of the cfg\) has {message}"):
        load_darknet(*files)


def test_connected_matrices_are_transposed_by_the_header(tmp_path):
    network = network_of(tmp_path, "[net]\nwidth=1\nheight=1\nchannels=3\n[connected]\noutput=2\n[softmax]\n")
    values = np.arange(8, dtype="<f4").tobytes()
    for minor, kernel in ((2, [[2, 3, 4], [5, 6, 7]]), (1001, [[2, 4, 6], [3, 5, 7]])):
        (tmp_path / "w").write_bytes(struct.pack("<3iQ", 0, minor, 0, 0) + values)
        assert read_weights(tmp_path / "w", network)[0]["kernel"].tolist() == kernel


def test_weights_alone_use_the_files_beside_them(tmp_path):
    _, weights = make_model(tmp_path)
    (tmp_path / "model.names").write_text("a\nb\nc\n")
    assert load_darknet(weights, None).names == ("a", "b", "c")
    assert load_darknet(weights.rename(tmp_path / "model_final.weights"), None).names == ("a", "b", "c")


def test_weights_alone_are_recognised_by_size(tmp_path):
    three_classes = 35434956 - 4 * 3 * 77 * (513 + 257)
    with pytest.warns(YoloconvWarning, match="yolov3-tiny with classes=3.*anchors.*kind of head are assumed"):
        assert load_darknet(blank_weights(tmp_path / "a.weights", three_classes), None).network.classes == 3
    with pytest.raises(WeightsError, match="fits no bundled architecture"):
        load_darknet(blank_weights(tmp_path / "b.weights", three_classes + 4), None)


def test_bundled_cfg_brings_the_coco_names(tmp_path):
    weights = write_seeded_weights(np.load(DATA / "stock" / "yolov4-tiny.npz"), tmp_path / "w.weights")
    with pytest.warns(YoloconvWarning, match="COCO's names are assumed"):
        names = load_darknet("yolov4-tiny", weights).names
    assert (len(names), names[0], names[16], names[79]) == (80, "person", "dog", "toothbrush")


NAMES = ("traffic light", "猫", "собака\u2028=1+1")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("between", "end"), [("\n", ""), ("\r\n", "\r\n\r\n \r\n"), ("\r", "\r"), (" \n", "\n\n")])
def test_names_as_people_save_them(encoding, between, end, tmp_path):
    (tmp_path / "a.names").write_bytes((between.join(NAMES) + end).encode(encoding))
    assert read_names(tmp_path / "a.names", 3) == NAMES


def test_short_names_of_symbols_are_not_taken_for_another_encoding(tmp_path):
    (tmp_path / "a.names").write_text("😀\n★☆\n±§¶\n", "utf-8")
    assert read_names(tmp_path / "a.names", 3) == ("😀", "★☆", "±§¶")


def test_big_endian_utf16_is_known_by_its_mark(tmp_path):
    (tmp_path / "a.names").write_bytes(("\ufeff" + "\n".join(NAMES)).encode("utf-16-be"))
    assert read_names(tmp_path / "a.names", 3) == NAMES


@pytest.mark.parametrize("encoding", ["cp1252", "gb18030", "utf-16-le", "utf-32"])
def test_names_in_another_encoding_are_never_guessed(encoding, tmp_path):
    (tmp_path / "a.names").write_bytes("Auto\nFußgänger\n".encode(encoding))
    with pytest.raises(NamesError, match=r"a.names: .*[Ss]ave it as UTF-8"):
        read_names(tmp_path / "a.names", 2)


@pytest.mark.parametrize(
    "written", ["data/obj.names", r"C:\Users\me\darknet\data\obj.names", "/content/drive/obj.names"]
)
def test_names_through_a_data_file(written, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "obj.names").write_text("a\nb\n")
    (tmp_path / "data" / "obj.data").write_text(f"classes = 2\r\n#names=no\r\nnames = {written}\r\n")
    assert read_names(tmp_path / "data" / "obj.data", 2) == ("a", "b")


def test_a_blank_line_is_a_class(tmp_path):
    (tmp_path / "a.names").write_text("a\n\nb\n")
    with pytest.raises(NamesError, match="has 3 names, but the model has 2 classes; line 2 is blank"):
        read_names(tmp_path / "a.names", 2)


def test_an_unasked_names_file_that_does_not_fit_is_dropped(tmp_path):
    files = make_model(tmp_path, NET + CONV + head(classes=2))
    (tmp_path / "model.names").write_text("a\nb\nc\n")
    with pytest.warns(YoloconvWarning, match="so it is left out"):
        assert load_darknet(*files).names == ("class_0", "class_1")


def test_a_classifier_takes_the_first_of_surplus_names(tmp_path):
    files = make_model(tmp_path, NET + "[conv]\nfilters=2\n[avgpool]\n[softmax]\n[cost]\n")
    (tmp_path / "all.names").write_text("a\nb\nc\n")
    with pytest.warns(YoloconvWarning, match="The first 2 are used"):
        (export,) = yoloconv.convert(*files, tmp_path / "m.tflite", names=tmp_path / "all.names")
    assert export.description.names == ("a", "b")
    assert [(tensor.name, tensor.shape) for tensor in export.outputs] == [("probabilities", (1, 2))]

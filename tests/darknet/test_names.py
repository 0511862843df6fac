"""Class names as people save them."""

import pytest

import yoloconv
from tests.support import NET, expects_warnings, informs, make_model
from yoloconv import NamesError
from yoloconv.darknet.names import read_names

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
    with pytest.raises(NamesError, match=r"(?s)a.names .*[Ss]ave it as UTF-8"):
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


@expects_warnings("has no activation")
def test_a_classifier_takes_the_first_of_surplus_names(tmp_path):
    files = make_model(tmp_path, NET + "[conv]\nfilters=2\n[avgpool]\n[softmax]\n[cost]\n")
    (tmp_path / "all.names").write_text("a\nb\nc\n")
    with informs("The first 2 are used"):
        (export,) = yoloconv.convert(*files, tmp_path / "m.tflite", names=tmp_path / "all.names")
    assert export.description.names == ("a", "b")
    assert [(tensor.name, tensor.shape) for tensor in export.outputs] == [("probabilities", (1, 2))]

"""Know a file by its first bytes. Protocol buffers have no signature, so those go by their first fields."""

import re

from yoloconv.errors import Message


def is_tflite(start: bytes) -> bool:
    return start[4:8] == b"TFL3"


def is_onnx(start: bytes) -> bool:
    """It starts with its IR version."""
    return bool(re.match(rb"\x08[\x02-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]", start))


def is_keras(start: bytes) -> bool:
    """A zip archive whose first entry is one of Keras's."""
    return start.startswith(b"PK\x03\x04") and start[30:].startswith(
        (b"metadata.json", b"config.json", b"model.weights")
    )


def is_hdf5(start: bytes) -> bool:
    return start.startswith(b"\x89HDF")


def is_pytorch(start: bytes) -> bool:
    """A zip archive that starts with a pickle, or a pickle."""
    if start.startswith(b"PK\x03\x04"):
        return b"data.pkl" in start
    return start.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04\x95", b"\x80\x05\x95"))


def is_saved_model(start: bytes) -> bool:
    """Schema version 1, then a MetaGraphDef."""
    return start.startswith(b"\x08\x01\x12")


def is_meta_graph(start: bytes) -> bool:
    """Its first part is a list of ops, where a graph's is a node that starts with its name."""
    return bool(re.match(rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x12[\x80-\xff]{0,4}[\x00-\x7f]\x0a", start))


def is_graph_def(start: bytes) -> bool:
    """A node, with its name and op. The tag of a node is also a line break, but no text holds that of an op."""
    return start[:1] == b"\x0a" and b"\x12" in start[:512] and not is_meta_graph(start)


def identify_impostor(start: bytes) -> Message | None:
    """What a file really is, if its first bytes show a common mix-up. Its path goes before the problem."""
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not start:
        return Message("is empty (0 bytes).", "Copy or download it again.")
    if re.match(rb"(<\?xml[^>]*>\s*)?<net\s", text):
        return Message(
            "is an OpenVINO model, which is not read.", "Give the file that it was made from, such as its .onnx."
        )
    if text.startswith(b"<?xml") and b"<error>" in text:
        return Message(
            "is a server's error message, saved in place of the file.", "Download it again from a direct link."
        )
    if text.startswith(b"<?xml") and b"html" not in text:
        return Message("is an XML file.", "Check the order of the arguments.")
    if text.startswith((b"<!doctype", b"<html", b"<head", b"<?xml", b"<!--")):
        return Message("is an HTML page, saved in place of the file.", "Download it again from a direct link.")
    if text.startswith(b"version https://git-lfs"):
        return Message("is a Git LFS pointer, not the file itself.", "Run `git lfs pull` in its repository.")
    for matches, kind in (
        (is_tflite, "a TFLite model"),
        (is_onnx, "an ONNX model"),
        (is_keras, "a Keras model"),
        (is_hdf5, "a Keras .h5 file"),
        (is_pytorch, "a PyTorch checkpoint"),
        (is_safetensors, "a safetensors checkpoint"),
        (is_saved_model, "part of a TensorFlow SavedModel"),
        (is_graph_def, "a TensorFlow graph"),
        (is_meta_graph, "the graph of a TensorFlow checkpoint"),
    ):
        if matches(start):
            return Message(
                f"is {kind}, not a Darknet file.",
                "Check the order of the arguments; `yoloconv inspect` takes this one.",
            )
    if start.startswith(b"PK\x03\x04"):
        return Message("is a zip archive.", "Unpack it and give the file inside.")
    if start.startswith(b"\x1f\x8b\x08"):
        return Message("is a gzip archive.", "Unpack it and give the file inside.")
    if start.startswith((b"\xff\xd8\xff", b"\x89PNG")):
        return Message("is an image.", "Check the order of the arguments.")
    return None


def is_safetensors(start: bytes) -> bool:
    """The length of its header, and then that header, which is JSON."""
    return start[8:10] == b'{"' and start[4:8] == bytes(4)

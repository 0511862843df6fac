import time
import warnings
from dataclasses import replace

import pytest

from tests.support import CONV, NET, TINY, expects_warnings, head, network_of
from yoloconv import CfgError, UnsupportedError, YoloconvWarning


def essence(network):
    return network.input_shape, [replace(layer, origin=None) for layer in network.layers]


@pytest.mark.parametrize(
    "data",
    [
        TINY.replace("\n", "\r\n"),
        TINY.replace("\n", "\r"),
        TINY.replace("\n", "\r\r\n"),
        TINY.replace("=", "\t= ").replace("\n", " \n\n\t"),
        TINY.replace("filters=8", "filters=8 # was 16"),
        TINY.replace("[convolutional]", "[Convolutional] # first", 1),
        TINY.replace("size=3", "size=3\nsize=3\njitter=.3\njitter=.5"),
        TINY.rstrip(),
        TINY + "\x1a",
        *(TINY.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        *(
            f"# {text}\n{TINY}".encode(name)
            for text, name in (("größe", "cp1252"), ("卷积层", "gbk"), ("表示", "shift_jis"))
        ),
        f"# a\u2028filters=1 \x85 \x0c[net]\n{TINY}",
    ],
    ids=range(18),
)
def test_saved_another_way_is_the_same_network_without_warnings(data, tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert essence(network_of(tmp_path, data)) == essence(network_of(tmp_path, TINY))


@pytest.mark.parametrize(
    ("old", "new", "warning", "field", "value"),
    [
        (
            "activation=leaky",
            "activation=leaky # x",
            r"(?s):11: layer 0 .*uses relu.*no inline comments",
            "activation",
            "relu",
        ),
        ("activation=leaky", "activation=silu", r":11: .*'silu' is unknown", "activation", "relu"),
        ("activation=leaky", "", r":5: layer 0 .*has no activation", "activation", "logistic"),
        ("size=3", "size=3\nsize=5", r":8: .*size is repeated.*'3' on line 7", "size", 3),
        (
            "batch_normalize=1",
            "batch_normalise=1",
            r"(?s):10: .*Did you mean batch_normalize",
            "batch_normalize",
            False,
        ),
        ("batch_normalize=1", "batch_normalize=true", r":10: .*reads as 0", "batch_normalize", False),
        (
            "batch_normalize=1",
            "batch_normalize\nbatch_normalize=1",
            r":10: .*stray line.*hides",
            "batch_normalize",
            False,
        ),
        ("batch_normalize=1", "batch_normalize=", r":10: .*has no value", "batch_normalize", False),
        ("pad=1", "pad=1\npadding=2", r":10: .*overridden by pad", "padding", 1),
        ("pad=1", "pad=1\nbinary=1", r":10: .*only in Darknet's GPU build", "padding", 1),
        ("pad=1", "pad=1\ncoordconv=1", r":10: .*only in Darknet's GPU build", "padding", 1),
        ("[net]", "my model\n[net]", r":1: stray text", "size", 3),
    ],
)
def test_follows_darknet_and_warns(old, new, warning, field, value, tmp_path):
    with pytest.warns(YoloconvWarning, match=warning):
        network = network_of(tmp_path, TINY.replace(old, new, 1))
    assert getattr(network.layers[0], field) == value


def test_missing_anchors_are_a_half(tmp_path):
    with pytest.warns(YoloconvWarning, match="too few anchors: 3 values"):
        network = network_of(tmp_path, TINY.replace("6,8, 12,9", "6,8, 12"))
    assert network.heads[0].decoding.anchors_wh == ((6, 8), (12, 0.5))


@expects_warnings("has no activation")
def test_trailing_comma_adds_layer_zero(tmp_path):
    with pytest.warns(YoloconvWarning, match="layers has an empty item"):
        network = network_of(tmp_path, NET + CONV + "[conv]\nfilters=2\n[route]\nlayers=-1,\n" + head())
    assert network.layers[2].input_layers == (1, 0)


def test_shortcut_factors_are_not_ignored_silently(tmp_path):
    with pytest.warns(YoloconvWarning, match="alpha and beta are ignored"):
        network_of(tmp_path, NET + CONV + "[dropout]\n[shortcut]\nfrom=-2\nalpha=2\n" + head())


def test_a_refusal_caused_by_a_misread_value_shows_that_value(tmp_path):
    with pytest.warns(YoloconvWarning, match="""num has the value '"2"'"""), pytest.raises(UnsupportedError):
        network_of(tmp_path, TINY.replace("num=2", 'num="2"'))


def test_a_refusal_lists_everything_with_its_line(tmp_path):
    text = NET + "[lstm]\n[conv]\nxnor=1\ndontload=1\n[local]\n[convolutionl]\n"
    text += "[conv]\nsize=2\ndilation=2\n[conv]\npadding=1\n[activation]\nactivation=mish\n"
    text += "[conv]\nantialiasing=1\nstride=2\n[route]\nlayers=-1\n[softmax]\ntree=a\n[yolo]\nmask=1\n"
    with pytest.raises(UnsupportedError) as caught:
        network_of(tmp_path, text)
    lines = caught.value.problem.splitlines()[1:]
    assert [int(line.split("model.cfg:")[1].split(":")[0]) for line in lines] == [
        5,
        7,
        8,
        9,
        10,
        13,
        14,
        17,
        22,
        24,
        26,
    ]
    assert "did you mean [convolutional]" in lines[4]


@expects_warnings("has no activation")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("<!DOCTYPE html><html>", "HTML page"),
        ("classes=3\nnames=a.names\n", r"may be a \.data file"),
        ("dog\ncat\n", r"has no \[net\]"),
        (CONV, r"first section must be \[net\]"),
        (NET, "has no layers"),
        (TINY.replace("width=48\n", ""), "width is missing"),
        (TINY.replace("[yolo]", "[yolo"), ":22: .* not a section header"),
        (
            TINY.replace("classes=3", "classes=4"),
            r":22: layer 3 \[yolo\].* Set filters=18 in the \[convolutional\] on line 19",
        ),
        (TINY + "[route]\nlayers=1\n" + head(classes=2), "Give every head the same classes"),
        (TINY + head(), "reads the output of a detection head"),
        (NET + CONV + "[route]\nlayers=-2\n", "layer -1, which is not an earlier layer"),
        (NET + "[conv]\nfilters=4\ngroups=2\n", "groups=2 must divide"),
        (NET + "[conv]\nfilters=0\n" + head(), "has no output channels"),
        (NET + "[conv]\nsize=99\n", "too small to give any output"),
        (NET.replace("32", "30") + CONV + CONV + "[upsample]\n[route]\nlayers=-1,0\n" + head(), "48x28 and 48x32"),
    ],
)
@expects_warnings("this layer is empty")
def test_error_names_the_cause(text, message, tmp_path):
    with pytest.raises(CfgError, match=message):
        network_of(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        TINY + "#" * 2**22,
        NET + "[dropout]\n" * 4001,
        TINY.replace("width=48", "width=20000"),
        TINY.replace("filters=8", "filters=99999999", 1),
        TINY.replace("filters=8", "filters=30000"),
        TINY.replace("num=2", "num=999999999"),
        NET + "[maxpool]\nsize=100000\n",
        NET + "[upsample]\nstride=200\n[upsample]\nstride=200\n",
        NET + CONV + "[route]\nlayers=" + "0," * 5000,
    ],
    ids=range(9),
)
def test_limits_are_refused_at_once(text, tmp_path):
    started = time.process_time()
    with pytest.raises(CfgError, match="limit"):
        network_of(tmp_path, text)
    assert time.process_time() - started < 2

"""Cfgs as their users saved them, classifiers, and the stock cfgs that are refused."""

import pytest

import yoloconv
from tests.support import SHARED, SUFFIXES, expects_warnings, needs_shared

pytestmark = needs_shared

LARGE = ("crlf-1088x608", "alexnet", "darknet19", "vgg-16", "region-reorg", "efficientnet-lite3")
REFUSED = {
    "wild/bad-head-filters": r"cfg:622: layer 85 \[yolo\]: classes=1 with 4 anchors.* = 24 channels.* 536",
    "wild/bad-size-640x360": r"cfg:633: layer 86 \[route\].* nearest sizes that do are 640x352 and 640x384",
    "darknet/other/cspx-p7-mish": r"cfg:2583: layer 374 \[yolo\]: mask names anchor 16",
    "darknet/other/rnn": r"(?s)(\[rnn\]: recurrent.*){3}",
    "darknet/other/yolo9000": r"cfg:217: .*class trees",
    "darknet/other/yolov3-tiny_occlusion_track": r"(?s)(\[crnn\]: recurrent.*){2}",
    "darknet/other/yolov3-tiny_xnor": r"cfg:38: .*xnor",
}
FILES = sorted([*SHARED.glob("wild/*.cfg"), *SHARED.glob("darknet/other/*.cfg")])
CONVERTED = [path for path in FILES if path.relative_to(SHARED).with_suffix("").as_posix() not in REFUSED]


@expects_warnings("too few anchors", "which Darknet reads as", "with 0 filters")
@pytest.mark.parametrize(
    "cfg",
    [
        pytest.param(p, id=f"{p.parent.name}-{p.stem}", marks=pytest.mark.sweep if p.stem in LARGE else ())
        for p in CONVERTED
    ],
)
def test_converts_and_verifies(cfg, tmp_path):
    for export in yoloconv.convert(cfg, None, [tmp_path / f"m{suffix}" for suffix in SUFFIXES], random_weights=True):
        assert export.verification.passed
        export.path.unlink()


@pytest.mark.parametrize("name", REFUSED)
def test_is_refused_by_name(name, tmp_path):
    with pytest.raises(yoloconv.CfgError, match=REFUSED[name]):
        yoloconv.convert(SHARED / f"{name}.cfg", None, tmp_path / "m.pb", random_weights=True)


def test_short_anchors_are_reported(tmp_path, cli):
    outcome = cli("inspect", SHARED / "wild" / "road-damage-short-anchors.cfg")
    assert outcome.status == 0
    assert "cfg:840: layer 115 [yolo]: there are too few anchors: 10 values" in outcome.err

"""Seeded property tests. `make sweep` runs many more examples."""

import tempfile
from pathlib import Path

from hypothesis import assume, given
from hypothesis import strategies as st

import yoloconv
from tests.support import PROBES, SUFFIXES, examples, expects_warnings, head, make_model
from yoloconv.darknet.context import ACTIVATIONS
from yoloconv.darknet.parser import try_parse
from yoloconv.darknet.sections import split_sections

NAMES = sorted(path.stem for path in PROBES.glob("*.cfg"))


def section(name, **keys):
    choices = {key: st.sampled_from(values) for key, values in keys.items()}
    return st.fixed_dictionaries(choices).map(
        lambda drawn: f"[{name}]\n" + "".join(f"{k}={v}\n" for k, v in drawn.items())
    )


BACK, STRIDE, BLUR = (-1, -2, -3, 0), (1, 1, 2, 3), (0, 0, 0, 1, 2)
SECTIONS = st.one_of(
    section(
        "conv",
        filters=(4, 8, 12),
        size=(1, 2, 3, 5),
        stride_x=STRIDE,
        stride_y=STRIDE,
        pad=(1, 0),
        groups=(1, 2, 4),
        batch_normalize=(0, 1),
        activation=ACTIVATIONS,
        antialiasing=BLUR,
    ),
    section(
        "conv",
        filters=(4, 8),
        size=(3,),
        stride=STRIDE,
        pad=(1,),
        dilation=(1, 2, 3),
        groups=(1, 2, 4, 8),
        activation=("leaky", "mish"),
    ),
    section("maxpool", size=(1, 2, 3, 5), stride_x=STRIDE, stride_y=STRIDE, antialiasing=BLUR),
    section("maxpool", size=(2, 3, 4), stride=STRIDE, padding=(0, 1, 2, 3, 4)),
    section("maxpool", maxpool_depth=(1,), out_channels=(1, 3, 4)),
    section("local_avgpool", size=(1, 2, 3), stride=STRIDE, padding=(0, 1, 2)),
    section("route", layers=("-1,-2", "-2", "0,-1", "-1,-1"), groups=(1, 2), group_id=(0, 1)),
    section("shortcut", **{"from": (*BACK, "-2,0")}, activation=("linear", "leaky", "swish"), alpha=(1, 0.5)),
    section(
        "shortcut",
        **{"from": BACK},
        weights_type=("per_feature", "per_channel"),
        weights_normalization=("relu", "softmax"),
    ),
    section("upsample", stride=(2, 3, 1, -2), scale=(1, 0.5)),
    section("reorg", stride=(2, 1), reverse=(0, 1)),
    section("reorg3d", stride=(2, 3)),
    section("sam", **{"from": BACK}),
    section("crop", crop_width=(5, 8), crop_height=(4, 7), noadjust=(0, 1)),
    section("connected", output=(4, 8), batch_normalize=(0, 1), activation=("leaky", "tanh")),
    st.sampled_from(
        [
            "[batchnorm]\n",
            "[dropout]\n",
            "[avgpool]\n",
            "[avgpool]\n[scale_channels]\nfrom=-2\n",
            "[implicit]\nfilters=4\n",
        ]
    ),
)
OUTPUT_LAYOUTS = (
    head(),
    head(1, extra="scale_x_y=1.2\n"),
    "[conv]\nfilters=12\n[yolo]\nclasses=1\nnum=2\nanchors=3,4,5,6\nnew_coords=1\n",
    "[conv]\nfilters=11\nactivation=linear\n[Gaussian_yolo]\nclasses=2\nanchors=3,4\n",
    "[conv]\nfilters=14\nactivation=linear\n[region]\nclasses=2\nnum=2\nanchors=1,2,3,4\nsoftmax=1\n",
    "[connected]\noutput=48\nactivation=linear\n[detection]\nclasses=2\nnum=2\nside=2\ncoords=4\nsqrt=1\n",
    "[softmax]\n",
)


@st.composite
def networks(draw):
    text = draw(section("net", width=(12, 17, 24), height=(12, 13, 18), channels=(1, 3, 4)))
    for candidate in draw(st.lists(SECTIONS, min_size=3, max_size=12)):
        network = try_parse(split_sections(text + candidate, "drawn"))
        text += candidate if network and network.layers[-1].shape.size < 30_000 else ""
    text += draw(st.sampled_from(OUTPUT_LAYOUTS))
    assume(try_parse(split_sections(text, "drawn")))
    return text


@expects_warnings("")
@examples(80)
@given(networks(), st.sampled_from([None, 2]), st.booleans())
def test_random_networks_agree_in_every_format(text, batch, raw):
    with tempfile.TemporaryDirectory() as name:
        folder, outputs = Path(name), "raw" if raw and not text.endswith("[softmax]\n") else "boxes"
        paths = [folder / f"m{suffix}" for suffix in SUFFIXES]
        exports = yoloconv.convert(*make_model(folder, text), paths, batch=batch, outputs=outputs, tolerance=1e-4)
        assert [export.verification.passed for export in exports] == [True] * 3


def converts_or_explains(cfg, weights, random_weights=False, weights_are_damaged=False):
    # A wrong conversion is our fault, and no explanation. Weights that overflow cannot be verified.
    excuses = ["The reference itself gives NaN"]
    if weights_are_damaged:  # a value of 10,000 magnifies the rounding of float32, although each layer is right
        excuses.append("No single layer differs from the NumPy reference")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "m.cfg").write_bytes(cfg)
        (folder / "m.weights").write_bytes(weights)
        try:
            yoloconv.convert(folder / "m.cfg", None, folder / "m.tflite", random_weights=random_weights)
        except yoloconv.YoloconvError as error:
            assert not isinstance(error, yoloconv.VerificationError) or any(words in str(error) for words in excuses)
            assert name in str(error)
            assert not (folder / "m.tflite").exists()
        else:
            assert (folder / "m.tflite").exists()


VALUES = (
    "0",
    "1",
    "-1",
    "2",
    "3",
    "7",
    "-9",
    "",
    "1e9",
    "99999999999",
    "9" * 5000,
    "nan",
    "1e-60",
    ".",
    "x",
    "1,",
    "0,0,0",
    "\0",
    "é",
)
KEYS = (
    "size",
    "stride",
    "groups",
    "padding",
    "filters",
    "share_index",
    "antialiasing",
    "classes",
    "num",
    "from",
    "mask",
    "scale",
    "reverse",
)


@expects_warnings("")
@examples(300)
@given(st.sampled_from(NAMES), st.data())
def test_an_edited_cfg_converts_or_is_explained(name, data):
    lines = (PROBES / f"{name}.cfg").read_text().splitlines()
    for _ in range(data.draw(st.integers(1, 3))):
        index = data.draw(st.integers(0, len(lines) - 1))
        key, value = data.draw(st.sampled_from(KEYS)), data.draw(st.sampled_from(VALUES))
        line, other = lines[index], data.draw(st.sampled_from(lines))
        edits = ([], [f"{line.partition('=')[0]}={value}"], [line, f"{key}={value}"], [line, other], [line[:-2]])
        lines[index : index + 1] = data.draw(st.sampled_from(edits))
    converts_or_explains("\n".join(lines).encode(), (PROBES / f"{name}.weights").read_bytes(), data.draw(st.booleans()))


@expects_warnings("")
@examples(150)
@given(
    st.sampled_from(NAMES),
    st.sampled_from([".cfg", ".weights"]),
    st.integers(0, 30) | st.integers(0, 3000),
    st.binary(max_size=8),
    st.sampled_from([None, 0, 4, 10**6]),
)
def test_damaged_bytes_convert_or_are_explained(name, suffix, position, junk, removed):
    files = {key: (PROBES / f"{name}{key}").read_bytes() for key in (".cfg", ".weights")}
    position %= len(files[suffix])
    files[suffix] = (
        files[suffix][:position] + junk + files[suffix][position + (len(junk) if removed is None else removed) :]
    )
    converts_or_explains(*files.values(), weights_are_damaged=suffix == ".weights")

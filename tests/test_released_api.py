"""Whatever a release offered is still there. The API may only grow."""

import json

import pytest

import yoloconv
from tests.api import listing
from tests.support import DATA

RELEASED = json.loads((DATA / "released-api.json").read_text())


@pytest.fixture(scope="module")
def today():
    """One default, a description's `producer`, names the release."""
    return json.loads(json.dumps(listing()).replace(f"yoloconv {yoloconv.__version__}", "yoloconv 0.2.0"))


def accepts_the_same_calls(old, new):
    positional = [parameter for parameter in old if parameter[1] != "KEYWORD_ONLY"]
    added = [parameter for parameter in new if parameter not in old]
    kept = new[: len(positional)] == positional and all(parameter in new for parameter in old)
    return kept and all(default is not None for _, _, default in added)


def test_the_comparison_can_fail():
    a, b, c = ["a", "POSITIONAL_OR_KEYWORD", None], ["b", "POSITIONAL_OR_KEYWORD", "1"], ["c", "KEYWORD_ONLY", "2"]
    assert accepts_the_same_calls([a, b], [a, b, c])
    for changed in ([b, a], [a], [a, [*b[:2], "3"]], [a, b, [*c[:2], None]]):
        assert not accepts_the_same_calls([a, b], changed)


@pytest.mark.parametrize("name", RELEASED["names"])
def test_names_and_parameters(name, today):
    old, new = RELEASED["names"][name], today["names"][name]
    assert set(old.get("bases", ())) <= set(new.get("bases", ()))
    assert accepts_the_same_calls(old.get("parameters", []), new.get("parameters", []))
    for member, parameters in old.get("members", {}).items():
        assert accepts_the_same_calls(parameters or [], new["members"][member] or []), member


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_flags(command, today):
    old_flags, new_flags = RELEASED["commands"][command], today["commands"][command]
    for flag, old in old_flags.items():
        new = new_flags[flag]
        if (command, flag) == ("eval", "--size"):  # it may now be repeated
            new = new | {"action": new["action"].replace("Append", "Store")}
        assert new | {"choices": None} == old | {"choices": None}, flag
        assert new["choices"] is None or set(old["choices"]) <= set(new["choices"]), flag
    assert not any(new["required"] for flag, new in new_flags.items() if flag not in old_flags)

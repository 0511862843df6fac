"""Whatever a release offered is still there. The API may only grow."""

import json

import pytest

from tests.helpers.api import listing
from tests.support import DATA

RELEASED = json.loads((DATA / "released-api.json").read_text())


@pytest.fixture(scope="module")
def today():
    # The release's manual decides which members count, whatever today's manual mentions.
    shown = {member for entry in RELEASED["names"].values() for member in entry.get("members", {})}
    return json.loads(json.dumps(listing(shown)))


def accepts_the_same_calls(old, new):
    required = {name for name, _, default in old if default is None}
    new = [[name, kind, None if name in required else default] for name, kind, default in new]  # it may gain a default
    positional = [parameter for parameter in old if parameter[1] != "KEYWORD_ONLY"]
    by_keyword = {name for name, kind, _ in old if kind == "KEYWORD_ONLY"}  # it may gain a position
    new = [[name, "KEYWORD_ONLY" if name in by_keyword else kind, default] for name, kind, default in new]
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
    assert old.get("fields") == new.get("fields")
    assert accepts_the_same_calls(old.get("parameters", []), new.get("parameters", []))
    for member, parameters in old.get("members", {}).items():
        assert accepts_the_same_calls(parameters or [], new["members"][member] or []), member


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_flags(command, today):
    old_flags, new_flags = RELEASED["commands"][command], today["commands"][command]
    for flag, old in old_flags.items():
        new = new_flags[flag]
        assert new | {"choices": None} == old | {"choices": None}, flag
        assert new["choices"] is None or set(old["choices"]) <= set(new["choices"]), flag
    assert not any(new["required"] for flag, new in new_flags.items() if flag not in old_flags)


def test_the_list_has_every_command_of_the_release():
    assert {"convert", "verify", "detect", "eval", "compare", "example"} <= set(RELEASED["commands"])
    assert {"compare", "Comparison", "rank"} <= set(RELEASED["names"])

"""Every command of the README and the guides runs as it is written."""

import shutil

import pytest

from tests.helpers import manual
from tests.support import DEMO, ROOT, expects_warnings
from training.scenes import TESTING, write_scenes

PAGES = [page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))) if manual.commands_in(page)]
STATUSES = {"convert trained.h5 --names": 2, "printed.jsonl": 1}  # of those that the manual shows failing


@pytest.fixture(scope="module")
def furnished(tmp_path_factory):
    scenes = write_scenes(tmp_path_factory.mktemp("scenes"), 32, TESTING)
    names = ["person", "dog", "car", "cat", "bird", "boat"]
    return manual.furnish(tmp_path_factory.mktemp("manual"), DEMO, names, scenes, 320)


@expects_warnings("names are assumed")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_commands_run(page, furnished, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(furnished, tmp_path / "work"))
    for command in manual.commands_in(page):
        done = manual.run(cli, command)
        wanted = next((status for words, status in STATUSES.items() if words in command), 0)
        assert done.status == wanted, f"{command}\n{done.err}"

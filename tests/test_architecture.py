"""The shape of the code, as docs/architecture.md gives it."""

import ast
import graphlib
import re
from typing import get_args

import pytest

import yoloconv
from tests.support import ROOT
from yoloconv import choices
from yoloconv.commands.example.languages import LANGUAGES
from yoloconv.contract.targets import TARGETS
from yoloconv.detection.results.writers import WRITERS
from yoloconv.engines.table import ENGINES
from yoloconv.formats.table import FORMATS
from yoloconv.importing.downloads import OFFICIAL
from yoloconv.importing.recipe.ports import PORTS

LEAVES = {path.stem for path in (ROOT / "yoloconv").glob("[!_]*.py")}
USES = {  # a package may also import whatever these may
    "options": (),
    "darknet": ("options",),
    "reference": ("darknet",),
    "boxes": ("darknet",),
    "images": ("boxes",),
    "contract": ("boxes",),
    "graph": ("contract",),
    "formats": ("graph", "images"),
    "engines": ("formats",),
    "quantization": ("engines",),
    "anchors": ("contract", "images"),
    "foreign": ("anchors", "engines"),
    "importing": ("foreign", "reference"),
    "models": ("importing",),
    "detection": ("models",),
    "commands": ("detection", "quantization"),
    "cli": ("options",),
}
COMMAND_USES = {"convert": {"verify"}, "inspect": {"optimize"}}
# Why a module of under 60 lines that has one user stands alone. One that is imported on demand needs no entry.
ROWS = (
    "contract.outputs.",
    "images.datasets.",
    "importing.readers.containers.",
    "foreign.darkflow",
    "commands.example.languages",
)
OWN_SUBJECTS = (
    "anchors.known_sets",
    "commands.compare.side_by_side",
)


def reachable(package):
    return {name for used in USES[package] for name in (used, *reachable(used))}


MAY_IMPORT = {
    **{name: LEAVES | reachable(name) for name in USES},
    **dict.fromkeys(LEAVES, LEAVES),
    "detection": LEAVES | reachable("detection") - {"graph", "formats", "engines", "foreign", "importing"},
    "__main__": {"cli"},
    "__init__": {*LEAVES, *USES},
}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path.read_text("utf-8")
    for path in (ROOT / "yoloconv").rglob("*.py")
}


def package_of(module):
    return f"{module}.__init__".split(".")[1]


def imported_by(code, at_the_top=False):
    """Our modules that the code imports, by default also inside functions."""
    tree = ast.parse(code)
    for node in tree.body if at_the_top else ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            for alias in node.names if node.module in MODULES else ():
                yield inner if (inner := f"{node.module}.{alias.name}") in MODULES else node.module


IMPORTS = {module: set(imported_by(code)) for module, code in MODULES.items()}


def is_front_end(module):
    """These alone print, and they call the jobs by their public names."""
    return package_of(module) in ("cli", "terminal") or module.endswith(".cli")


def forbidden_imports(module, code):
    own = package_of(module)
    allowed = {own, *MAY_IMPORT[own]}
    allowed = allowed | {"__init__"} if is_front_end(module) else allowed - {"terminal"}
    imported = set(imported_by(code))
    forbidden = {name for name in imported if package_of(name) not in allowed}
    if own == "commands" and module != "yoloconv.commands":
        command = module.split(".")[2]
        others = {name for name in imported if package_of(name) == "commands" and name.split(".")[2] != command}
        forbidden |= {name for name in others if name.split(".")[2] not in COMMAND_USES.get(command, ())}
    return forbidden


def foreign_private_names(code):
    """Private names that the code uses and does not define."""
    nodes = list(ast.walk(ast.parse(code)))
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    defined |= {node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)}
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)} - defined - {"_replace", "_asdict"}
    used |= {node.name for node in nodes if isinstance(node, ast.alias)}
    return {name for name in used if re.fullmatch(r"_[^_].*", name)}


def test_import_directions():
    assert len(MODULES) > 50
    assert {package_of(module) for module in MODULES} == set(MAY_IMPORT)
    assert {module: found for module, code in MODULES.items() if (found := forbidden_imports(module, code))} == {}


@pytest.mark.parametrize(
    ("module", "code"),
    [
        ("yoloconv.cli.app", "def run():\n    from yoloconv.detection.results import journal"),
        ("yoloconv.commands.eval.job", "from yoloconv.commands.convert.job import convert"),
        ("yoloconv.commands.inspect.job", "import yoloconv.cli"),
        ("yoloconv.commands.verify.job", "from yoloconv.terminal import say"),
        ("yoloconv.files", "from yoloconv.darknet import limits"),
        ("yoloconv.reference.heads", "from yoloconv.contract.decoding import decode_heads"),
        ("yoloconv.reference.heads", "from yoloconv.boxes.geometry import corners"),
        ("yoloconv.detection.pipeline", "from yoloconv.formats.file import ModelFile"),
        ("yoloconv.models.model", "from yoloconv.detection import tiles"),
        ("yoloconv.images.resize", "from yoloconv.contract import description"),
        ("yoloconv.anchors.survey", "from yoloconv.models import model"),
        ("yoloconv.formats.table", "from yoloconv.engines import table"),
    ],
)
def test_the_import_rule_can_fail(module, code):
    assert forbidden_imports(module, code)


def test_there_is_no_import_circle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(MODULES)


def test_no_module_uses_anothers_private_names():
    assert foreign_private_names("from a import _b\nc._d()\nself._e = self._e") == {"_b", "_d"}
    assert {module: found for module, code in MODULES.items() if (found := foreign_private_names(code))} == {}


def test_only_the_command_line_prints_exits_or_takes_over_a_stream():
    for module, code in MODULES.items():
        if not is_front_end(module) and package_of(module) != "__main__":
            assert not re.search(r"\b(print|sys\.exit|dup2|redirect_stderr)\(", code), module


def test_the_command_line_uses_only_public_names():
    for module, code in MODULES.items():
        if is_front_end(module):
            used = set(re.findall(r"(?<!from )(?<!\")\byoloconv\.(\w+)", code))
            assert used <= set(yoloconv.__all__), module


def test_a_small_module_has_a_reason():
    """Several modules use it, it is loaded on demand, it is a row of a table, or it is a subject of its own."""
    unexplained = []
    for module, code in MODULES.items():
        name = module.removeprefix("yoloconv.")
        is_package = any(other.startswith(f"{module}.") for other in MODULES)
        if is_package or code.count("\n") >= 60 or name.startswith((*ROWS, *OWN_SUBJECTS)):
            continue
        users = [other for other, imported in IMPORTS.items() if module in imported]
        if len(users) == 1 and module in imported_by(MODULES[users[0]], at_the_top=True):
            unexplained.append(name)
    assert unexplained == []


@pytest.mark.parametrize(
    ("pattern", "home"),
    [
        (r"raise OpenQuestionError", "models.questions"),
        (r"applies only to \{", "options.declarations"),
        (r"It was skipped", "detection.batch"),
        (r"isinstance\(progress, StagedProgress\)", "progress"),
    ],
)
def test_a_mechanism_exists_once(pattern, home):
    assert [module for module, code in MODULES.items() if re.search(pattern, code)] == [f"yoloconv.{home}"]


def test_only_identify_asks_which_format_a_file_has():
    assert [module for module, code in MODULES.items() if ".recognises(" in code] == ["yoloconv.importing.identify"]


def test_the_page_has_the_same_table():
    page = (ROOT / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| `(\w+)/` \|.*\|(.*)\|$", page, re.MULTILINE)
    documented = {package: set(re.findall(r"`(\w+)`", imports)) for package, imports in rows}
    assert documented == {package: set(used) for package, used in USES.items()}


def test_the_files_that_the_page_names_exist():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    files = [
        f"/{path.relative_to(ROOT).as_posix()}"
        for part in ("yoloconv", "tests")
        for path in (ROOT / part).rglob("*.py")
    ]
    assert len(named) > 40
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []


def test_the_tables_have_a_row_for_each_choice():
    assert set(FORMATS) == set(get_args(choices.FormatName)) == {format.name for format in FORMATS.values()}
    assert set(TARGETS) == set(get_args(choices.Target))
    assert set(ENGINES) == set(get_args(choices.EngineName))
    assert set(OFFICIAL) == set(get_args(choices.Official))
    assert set(PORTS) == set(get_args(choices.Trainer))
    assert set(LANGUAGES) == set(get_args(choices.LanguageName))
    assert set(WRITERS) == set(get_args(choices.ResultFormat))

"""The shape of the code, as docs/architecture.md gives it."""

import ast
import graphlib
import re
from typing import get_args

import pytest

import yoloconv
from tests.support import ROOT
from yoloconv import choices
from yoloconv.contract.targets import TARGETS
from yoloconv.engines.table import ENGINES
from yoloconv.examples.languages import LANGUAGES
from yoloconv.formats.table import FORMATS
from yoloconv.importing.downloading import OFFICIAL
from yoloconv.importing.ports import PORTS
from yoloconv.results.writers import WRITERS

LEAVES = {
    "bundled",
    "choices",
    "errors",
    "files",
    "interrupts",
    "layout",
    "passwords",
    "progress",
    "scratch",
    "signatures",
    "version",
    "words",
}
USES = {  # a package may also import whatever these may
    "options": (),
    "pictures": (),
    "darknet": ("options",),
    "reference": ("darknet",),
    "contract": ("darknet",),
    "graph": ("contract",),
    "formats": ("graph", "pictures"),
    "engines": ("formats",),
    "foreign": ("engines",),
    "importing": ("foreign", "reference"),
    "measuring": ("datasets",),
    "models": ("importing", "measuring"),
    "detection": ("models",),
    "sources": ("contract", "pictures"),
    "datasets": ("sources",),
    "results": ("detection", "sources"),
    "batch": ("results",),
    "quantization": ("engines",),
    "optimization": ("importing",),
    "verification": ("models", "sources"),
    "examples": ("detection", "sources"),
    "evaluation": ("batch", "datasets", "quantization"),
    "comparison": ("batch",),
    "conversion": ("quantization", "verification"),
    "inspection": ("optimization", "quantization"),
}


def reachable(package):
    return {name for used in USES[package] for name in (used, *reachable(used))}


MAY_IMPORT = {
    **{name: LEAVES | reachable(name) for name in USES},
    **dict.fromkeys(LEAVES, frozenset({"choices", "errors", "passwords"})),
    "detection": LEAVES | reachable("detection") - {"graph", "formats", "engines", "foreign", "importing"},
    "cli": {"__init__", "choices", "options", "words"},
    "__main__": {"cli"},
    "__init__": {*LEAVES, *USES},
}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path.read_text("utf-8")
    for path in (ROOT / "yoloconv").rglob("*.py")
}


def package_of(module):
    return f"{module}.__init__".split(".")[1]


def imported_by(code):
    """Our modules that the code imports anywhere, also inside functions."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            for alias in node.names if node.module in MODULES else ():
                yield inner if (inner := f"{node.module}.{alias.name}") in MODULES else node.module


def forbidden_imports(module, code):
    own = package_of(module)
    return {package_of(name) for name in imported_by(code)} - {own, *MAY_IMPORT[own]}


def foreign_private_names(code):
    """Private names that the code uses and does not define."""
    nodes = list(ast.walk(ast.parse(code)))
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    defined |= {node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)}
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)} - defined - {"_replace", "_asdict"}
    used |= {node.name for node in nodes if isinstance(node, ast.alias)}
    return {name for name in used if re.fullmatch(r"_[^_].*", name)}


def test_import_directions():
    assert len(MODULES) > 50 and {package_of(module) for module in MODULES} == set(MAY_IMPORT)
    assert {module: found for module, code in MODULES.items() if (found := forbidden_imports(module, code))} == {}


@pytest.mark.parametrize(
    ("module", "code"),
    [
        ("yoloconv.cli.detect", "def run():\n    from yoloconv.results import journal"),
        ("yoloconv.evaluation.job", "from yoloconv.conversion.job import convert"),
        ("yoloconv.inspection", "import yoloconv.cli"),
        ("yoloconv.files", "from yoloconv.darknet import limits"),
        ("yoloconv.reference.heads", "from yoloconv.contract.decoding import decode_heads"),
        ("yoloconv.detection.pipeline", "from yoloconv.formats.file import ModelFile"),
        ("yoloconv.models.model", "from yoloconv.detection import resize"),
        ("yoloconv.results.run", "from yoloconv.batch import job"),
        ("yoloconv.sources.finding", "from yoloconv.results import folder"),
        ("yoloconv.darknet.parser", "from yoloconv.importing import finding"),
        ("yoloconv.pictures.fitting", "from yoloconv.contract import description"),
        ("yoloconv.verification.job", "from yoloconv.detection import detector"),
        ("yoloconv.datasets.reading", "from yoloconv.detection import detector"),
        ("yoloconv.formats.table", "from yoloconv.engines import table"),
    ],
)
def test_the_import_rule_can_fail(module, code):
    assert forbidden_imports(module, code)


def test_there_is_no_import_circle():
    graph = {module: set(imported_by(code)) for module, code in MODULES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_no_module_uses_anothers_private_names():
    assert foreign_private_names("from a import _b\nc._d()\nself._e = self._e") == {"_b", "_d"}
    assert {module: found for module, code in MODULES.items() if (found := foreign_private_names(code))} == {}


def test_only_the_command_line_prints_exits_or_takes_over_a_stream():
    for module, code in MODULES.items():
        if package_of(module) not in ("cli", "__main__"):
            assert not re.search(r"\b(print|sys\.exit|dup2|redirect_stderr)\(", code), module


def test_the_command_line_uses_only_public_names():
    for module, code in MODULES.items():
        if package_of(module) == "cli":
            assert set(re.findall(r"(?<!from )\byoloconv\.(\w+)", code)) <= {
                *yoloconv.__all__,
                "cli",
                "options",
                "words",
            }, module


def test_only_identify_asks_which_format_a_file_has():
    assert [module for module, code in MODULES.items() if ".recognises(" in code] == ["yoloconv.importing.identify"]


def test_the_page_has_the_same_table():
    page = (ROOT / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| `(\w+)/` \|.*\|(.*)\|$", page, re.MULTILINE)
    documented = {package: set(re.findall(r"`(\w+)`", imports)) for package, imports in rows if package != "cli"}
    assert documented == {package: set(used) for package, used in USES.items()}


def test_the_tables_have_a_row_for_each_choice():
    assert set(FORMATS) == set(get_args(choices.FormatName)) == {format.name for format in FORMATS.values()}
    assert set(TARGETS) == set(get_args(choices.Target))
    assert set(ENGINES) == set(get_args(choices.EngineName))
    assert set(OFFICIAL) == set(get_args(choices.Architecture))
    assert set(PORTS) == set(get_args(choices.Trainer))
    assert set(LANGUAGES) == set(get_args(choices.LanguageName))
    assert set(WRITERS) == set(get_args(choices.ResultFormat))

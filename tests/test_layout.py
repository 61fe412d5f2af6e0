"""The shape of the source: which way imports run, and what shared code may name."""

import ast
import re
from graphlib import TopologicalSorter

import pytest

from tests.processes import ROOT

# Each may import those before it.
ORDER = [
    *("builtin", "tables", "devices", "hosts", "heap", "startup"),
    *("protocol", "thresholds", "ops", "models"),
    *("methods", "settings", "weights", "workdir", "evaluation", "training", "inference"),
    *("analysis", "summaries", "studies", "cli"),
]


def imports_between_parts(package):
    """Maps each folder or top-level module of a package to the modules that it imports."""
    found = {}
    for path in (ROOT / package).rglob("*.py"):
        part = path.relative_to(ROOT / package).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                found.setdefault(part, set()).update(prefix + each.name for each in node.names)
    found.pop("__init__", None)
    return found


def parts_of(package, modules):
    return {name.split(".")[1] for name in modules if name.startswith(f"{package}.")}


def test_imports_run_one_way():
    for part, modules in imports_between_parts("audd_jax").items():
        assert parts_of("audd_jax", modules) <= set(ORDER[: ORDER.index(part) + 1]), part


def test_the_data_pipelines_have_no_cycle_and_never_import_the_models():
    found = imports_between_parts("data_pipelines")
    assert not any(name.startswith("audd_jax") for names in found.values() for name in names)
    graph = {part: parts_of("data_pipelines", names) - {part} for part, names in found.items()}
    order = list(TopologicalSorter(graph).static_order())  # raises on a cycle
    assert order.index("storage") < order.index("preparation")


@pytest.mark.parametrize(("name", "home"), [("marl|vgg", "methods/marl/"), ("dinov2", "dinov2.py")])
def test_only_the_tables_name_what_has_a_home_of_its_own(name, home):
    sources = [*(ROOT / "audd_jax").rglob("*.py"), *(ROOT / "data_pipelines").rglob("*.py")]
    naming = [path for path in sources if re.search(name, path.read_text(), re.IGNORECASE)]
    assert [path.name for path in naming if home not in path.as_posix()] == ["tables.py"]

"""Which of Enso's modules import which, read from the source."""

import ast
from functools import cache

from tests.commands import ROOT

MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "enso").rglob("*.py")
}


def _nodes(node, with_late):
    for child in ast.iter_child_nodes(node):
        if with_late or not isinstance(child, ast.FunctionDef):
            yield child
            yield from _nodes(child, with_late)


def named_in(source, with_late=True):
    """`with_late` adds the imports inside functions. What is taken from `enso.plugins` counts as its own module's."""
    from enso import plugins

    names = set()
    for node in _nodes(ast.parse(source), with_late):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module == "enso.plugins":
            names |= {getattr(plugins, alias.name).__module__ for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {name if (name := f"{node.module}.{one.name}") in MODULES else node.module for one in node.names}
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "plugins":
            names.add(getattr(getattr(plugins, node.attr), "__module__", ""))
    return names - {"enso.plugins"}


@cache
def imports_of(module, with_late=True):
    return named_in(MODULES[module].read_text(), with_late)


def reached_from(source):
    """All that the source imports, at any time, and all that loading those modules loads."""
    found, pending = set(), named_in(source) & set(MODULES)
    while pending:
        found |= pending
        pending = {name for module in pending for name in imports_of(module, False)} & set(MODULES) - found
    return found

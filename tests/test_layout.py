"""What the package may import, and from where."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import striate

ROOT = Path(striate.__file__).parent
# Each part may import those before it.
ORDER = [
    *(
        "__version__",
        "engine",
        "cache",
        "errors",
        "output",
        "notices",
        "nn",
        "models",
        "data",
        "go",
        "training",
        "explain",
        "report",
    ),
    *("tasks", "sklearn", "__init__", "cli", "__main__"),
]
POSIX_ONLY = {"fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"}
TEXT_FILE = re.compile(r".*\.((read|write)_text\(.*|open\(('[rwa]'.*|newline.*)?\))")


def imports():
    """Each importing part of the package, with a dotted name that it imports."""
    for file in ROOT.rglob("*.py"):
        parts = file.relative_to(ROOT.parent).with_suffix("").parts
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((parts[1], alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                yield from ((parts[1], [*module.split("."), alias.name]) for alias in node.names)


def test_imports_point_one_way_and_the_engine_stands_alone():
    edges = {(part, name[1]) for part, name in imports() if name[0] == "striate" and name[1:]}
    edges = {(part, other) for part, other in edges if part != other}
    assert ("tasks", "training") in edges
    assert not {other for part, other in edges if part == "engine"}
    assert not {(part, other) for part, other in edges if ORDER.index(other) > ORDER.index(part)}


def test_nothing_imports_what_windows_lacks():
    assert not {name[0] for _, name in imports()} & POSIX_ONLY


def test_no_file_is_opened_in_the_systems_own_encoding():
    """On Windows that is not UTF-8."""
    for file in ROOT.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Call) and TEXT_FILE.fullmatch(call := ast.unparse(node)):
                assert "encoding" in call or "utf-8" in call, f"{file}: {call}"

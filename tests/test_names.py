import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_two_public_classes_share_a_name():
    """A private class is read only in its own file, where `_Message` is that format's message."""
    homes = defaultdict(list)
    for file in (file for root in ("app", "engine", "resources") for file in (ROOT / root).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(str(file.relative_to(ROOT)))
    assert "Engine" in homes and "Chat" in homes
    assert {name: files for name, files in homes.items() if files[1:]} == {}

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for file in (file for root in ("app", "engine", "resources") for file in (ROOT / root).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(str(file.relative_to(ROOT)))
    assert "Engine" in homes and "Chat" in homes
    assert {name: files for name, files in homes.items() if files[1:]} == {}

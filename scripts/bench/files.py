"""How reading grows with a file's size, for docs/performance.md.

Usage: PYTHONPATH=tests .venv/bin/python scripts/bench/files.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import samples

LINE = "The committee met again and agreed on item {} of the plan."
MAKERS = {
    "pdf": (300, lambda file, count: samples.pdf(file, [LINE.format(page) * 30 for page in range(count)])),
    "docx": (
        3000,
        lambda file, count: samples.word(file, [LINE.format(number) * 5 for number in range(count)], [("a", "b")]),
    ),
    "xlsx": (
        50_000,
        lambda file, count: samples.excel(
            file, {"A": {row: [f"Item {row}", row, row / 7] for row in range(1, count)}}
        ),
    ),
}


def measured(*arguments):
    """Seconds, the peak of memory in MB, and the output."""
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "cutaway", *map(str, arguments)], stdout=subprocess.PIPE
    ) as command:
        output = command.stdout.read()
        usage = os.wait4(command.pid, 0)[2]
    return time.perf_counter() - started, usage.ru_maxrss / 1e3, output


def make(kind, file, count):
    """In another process, since a child's peak counts its parent's."""
    if not os.fork():
        MAKERS[kind][1](file, count)
        os._exit(0)
    os.wait()


with tempfile.TemporaryDirectory() as home:
    os.environ["CUTAWAY_HOME"] = home
    for kind, (usual, _) in MAKERS.items():
        for count in (usual, 10 * usual):
            make(kind, file := Path(home, f"{count}.{kind}"), count)
            seconds, peak, _ = measured("docs", "add", file.name, file, "--keywords-only")
            print(f"{kind}, {count:,}: {seconds:.1f} s, {peak:.0f} MB", flush=True)
    for windows in (2, 10):
        Path(home, "long.txt").write_text("\n".join(map(LINE.format, range(windows * 1024 // 15))))
        options = ["--model", "HuggingFaceTB/SmolLM2-135M-Instruct", "--window", 1024, "--max-tokens", 20, "--json"]
        seconds, peak, output = measured(
            "ask", *options, "--file", Path(home, "long.txt"), "--whole", "Summarise it."
        )
        print(f"--whole, {windows} windows: {json.loads(output)['parts']} parts, {seconds:.0f} s, {peak:.0f} MB")

"""What Git is told to ignore, which is where a project keeps its secrets and its build products."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import NamedTuple

# pathspec also matches a path by its folders, so that "!docs" would let an ignored docs/key back in. Git matches each
# entry by itself. Ending both pattern and path with what no name can hold does the same.
_END = "\0"


class _IgnorePattern(NamedTuple):
    """One line of a .gitignore file."""

    base: PurePath  # the folder that it counts from
    regex: re.Pattern[str]
    ignores: bool  # or else it lets back in
    is_for_folders: bool


@dataclass(frozen=True, slots=True)
class IgnoreRules:
    """The patterns that hold in one folder. The last that matches decides."""

    patterns: tuple[_IgnorePattern, ...] = ()

    def plus(self, folder: PurePath, data: bytes) -> "IgnoreRules":
        from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

        patterns = list(self.patterns)
        for written in os.fsdecode(data).removeprefix("\ufeff").splitlines():
            line = re.sub(r"(?<!\\) +$", "", written)
            glob = re.sub(r"(^!?|/)\*\*$", r"\1**/*", line.removesuffix("/"))
            with suppress(ValueError, re.error):  # Git also passes over a malformed pattern
                regex, ignores = GitIgnoreSpecPattern.pattern_to_regex(glob + _END)
                if glob and regex:
                    patterns.append(_IgnorePattern(folder, re.compile(regex), bool(ignores), line.endswith("/")))
        return IgnoreRules(tuple(patterns))

    def covers(self, path: PurePath, *, is_folder: bool) -> bool:
        names: dict[PurePath, str] = {}
        for base, regex, ignores, is_for_folders in reversed(self.patterns):
            if base not in names:
                names[base] = path.relative_to(base).as_posix() + _END
            if (is_folder or not is_for_folders) and regex.search(names[base]):
                return ignores
        return False


def _is_repository(folder: Path) -> bool:
    return os.path.lexists(folder / ".git")


def within(folder: Path, outer: IgnoreRules) -> IgnoreRules:
    """A repository inside another has only its own rules."""
    rules = IgnoreRules() if _is_repository(folder) else outer
    for file in (folder / ".git/info/exclude", folder / ".gitignore"):
        if file.is_file():
            rules = rules.plus(folder, file.read_bytes())
    return rules


def above(root: Path) -> IgnoreRules:
    """Those of its repository's outer folders. If they ignore the folder itself, naming it overrules them."""
    top = next((folder for folder in root.parents if _is_repository(folder)), root)
    rules = IgnoreRules()
    folder = top
    for name in root.relative_to(top).parts:
        with suppress(OSError):
            rules = within(folder, rules)
        folder /= name
        if rules.covers(folder, is_folder=True):
            rules = IgnoreRules()
    return rules

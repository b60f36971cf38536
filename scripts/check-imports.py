#!/usr/bin/env python3
"""Fails if the files or folders that lie side by side in any crate use each other in a cycle.

A use counts against the file that defines the item, whichever files re-export it. A folder's files
are parts of the module that its `mod.rs` defines, so they and that file may use each other. The
crate's own file has no such leave.
"""

import graphlib
import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

WORKSPACE = Path(__file__).resolve().parent.parent
TEXT = re.compile(r"""//[^\n]*|\br(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
UNIT_TESTS = re.compile(r"#\[cfg\(test\)\]\s*(?:pub\S* )?mod \w+ \{")
USE = re.compile(r"(pub\S* )?\buse ([\w:{},*\s]+);")
ITEM = re.compile(r"(?m)^(?:pub.*?\b(?:const|enum|fn|static|struct|trait|type) |\w+!\()(\w+)")

Names = tuple[str, ...]


def paths_of(tree: str) -> Iterator[tuple[str, Names]]:
    """Each name that a `use` brings in, with its path."""
    prefixes: list[Names] = [()]
    for branch, end in re.findall(r"([^{},]*)([{},])", tree + ","):
        names = tuple(re.findall(r"\w+|\*", branch))
        path = prefixes[-1] + (names[:-2] if "as" in names else names)
        if end == "{":
            prefixes.append(path)
        elif names:
            path = path[:-1] if path[-1] == "self" else path
            yield names[-1] if "as" in names else path[-1], path
        if end == "}":
            prefixes.pop()


class File:
    """What a file defines and names, apart from its unit tests, which may use anything."""

    def __init__(self, path: Path) -> None:
        code = UNIT_TESTS.split(TEXT.sub("", path.read_text()))[0]
        self.items = set(ITEM.findall(code))
        self.imports: list[tuple[str, Names]] = []
        inline = re.findall(r"\w+(?:::\w+)+", USE.sub("", code))
        self.uses = {tuple(path.split("::")) for path in inline}
        for is_public, tree in USE.findall(code):
            self.imports += paths_of(tree)
            self.uses |= {path for _, path in paths_of(tree) if not is_public}


def resolve(files: dict[Names, File], module: Names, path: Names) -> Names | None:
    """The module that defines what `path` means in `module`. None if it is not found there."""
    if not path or path[0] == "*":
        return module
    name, rest = path[0], path[1:]
    named = {"crate": (), "self": module, "super": module[:-1]}.get(name, (*module, name))
    if named in files:
        found = resolve(files, named, rest)
        return named if found is None else found
    for alias, source in files[module].imports:
        if alias == name and source[0] != name:
            return resolve(files, module, source + rest)
    for child, file in files.items():
        if child[:-1] == module and name in file.items:
            globs = (source for alias, source in files[module].imports if alias == "*")
            if any(source[-2:-1] == child[-1:] for source in globs):
                return child
    return None


def dependencies(source: Path) -> dict[Names, set[Names]]:
    """For each file or folder, those beside it that it uses."""
    files = {}
    for file in sorted(source.rglob("*.rs")):
        parts = file.relative_to(source).with_suffix("").parts
        is_folders_own = parts[-1] == "mod" or parts in {("lib",), ("main",)}
        if "tests" not in parts:
            files[parts[:-1] if is_folders_own else parts] = File(file)
    graph = defaultdict(set)
    for module, parsed in files.items():
        for path in parsed.uses:
            used = resolve(files, module, path)
            if used is None:
                continue
            pairs = enumerate(zip(module or ("",), used or ("",), strict=False), 1)
            if depth := next((depth for depth, (one, other) in pairs if one != other), None):
                graph[module[:depth]].add(used[:depth])
    return graph


def cycles(uses: dict[Names, set[Names]]) -> Iterator[list[Names]]:
    """Leaves out one use of each cycle that it finds, until none is left."""
    graph = {module: sorted(used) for module, used in sorted(uses.items())}
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
        graph[cycle[0]].remove(cycle[1])
        yield cycle


def main() -> int:
    manifest = tomllib.loads((WORKSPACE / "Cargo.toml").read_text())
    status = 0
    for member in sys.argv[1:] or manifest["workspace"]["members"]:
        for cycle in cycles(dependencies(WORKSPACE / member / "src")):
            names = ("/".join(module) or "the crate root" for module in cycle)
            print(f"{member}: {' uses '.join(names)}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())

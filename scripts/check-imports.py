#!/usr/bin/env python3
"""Fails if the top-level modules of any crate import each other in a cycle."""

import graphlib
import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

WORKSPACE = Path(__file__).resolve().parent.parent
# The crate's own file declares every module, so a module that uses an item of it is in a cycle.
ROOT = "the crate root"


def code_of(file: Path) -> str:
    """A file's code without its comments and unit tests, which may use anything."""
    code = re.split(r"#\[cfg\(test\)\]\s*(?:pub\S* )?mod \w+ \{", file.read_text())[0]
    return re.sub(r"//.*", "", code)


def first_names(paths: str) -> Iterator[str]:
    """The first name of a path, or of each path in a list within braces."""
    depth, is_first = 0, True
    for token in re.finditer(r"\w+|[{},]", paths):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if token[0] in "{},":
            is_first = depth == 1 and token[0] != "}"
        elif is_first:
            is_first = False
            yield token[0]
        if depth == 0:
            return


def imports(source: Path) -> dict[str, set[str]]:
    """For each top-level module, the others that it uses."""
    modules = {path.stem for path in source.iterdir()} - {"lib", "main"}
    graph = defaultdict(set, {ROOT: set(modules)})
    for file in source.rglob("*.rs"):
        parts = file.relative_to(source).with_suffix("").parts
        if parts[0] not in modules or "tests" in parts:
            continue
        code, levels = code_of(file), len(parts) - (parts[-1] == "mod")
        for start in re.finditer(rf"\bcrate::|(?<!::)\b(?:super::){{{levels}}}", code):
            names = first_names(code[start.end() :])
            graph[parts[0]] |= {name if name in modules else ROOT for name in names} - {parts[0]}
    return graph


def main() -> int:
    manifest = tomllib.loads((WORKSPACE / "Cargo.toml").read_text())
    status = 0
    for member in sys.argv[1:] or manifest["workspace"]["members"]:
        try:
            graphlib.TopologicalSorter(imports(WORKSPACE / member / "src")).prepare()
        except graphlib.CycleError as error:
            print(f"{member}: {' uses '.join(reversed(error.args[1]))}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())

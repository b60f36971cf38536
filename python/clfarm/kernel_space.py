"""The configurations that one of Kernel Tuner's calls describes, and how each is launched."""

import inspect
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import InputError, UnsupportedError
from .options import Value, macros
from .session import Configuration
from .spec import is_code

Params = dict[str, Any]
GRID = ["grid_size_x", "grid_size_y", "grid_size_z"]
BLOCK = ["block_size_x", "block_size_y", "block_size_z"]


def _condition(restriction: Any, names: Sequence[str]) -> tuple[int, Callable[[Params], Any]]:
    """It as a function, with how many of the first parameters that needs."""
    if isinstance(restriction, str):
        code = compile(restriction.strip(), "a restriction", "eval")
        words = set(re.findall(r"\w+", restriction))
        needed = max((index + 1 for index, name in enumerate(names) if name in words), default=0)
        return needed, lambda params: eval(code, {**params, "p": params})
    if type(restriction).__module__.startswith("constraint") or not callable(restriction):
        raise UnsupportedError(f"a restriction is a string or a function, not {restriction!r:.80}")
    taken = list(inspect.signature(restriction).parameters)
    if taken and all(name in names for name in taken):
        return len(names), lambda params: restriction(*(params[name] for name in taken))
    if len(taken) == 1:
        return len(names), restriction
    return len(names), lambda params: restriction(*params.values())


def configurations(tune_params: Mapping[str, Sequence[Any]], restrictions: Any) -> Iterator[Params]:
    """Each condition is tested as soon as its parameters have values."""
    names = list(tune_params)
    listed = restrictions if isinstance(restrictions, list | tuple) else [restrictions]
    conditions = [_condition(it, names) for it in listed if it is not None]

    def extend(params: Params) -> Iterator[Params]:
        if not all(holds(params) for needed, holds in conditions if needed == len(params)):
            return
        if len(params) == len(names):
            yield params
            return
        for value in tune_params[names[len(params)]]:
            yield from extend({**params, names[len(params)]: value})

    return extend({})


def _number(written: Any, params: Params) -> int:
    if isinstance(written, str):
        return int(eval(written, dict(params)))
    if callable(written):
        return int(written(params))
    if isinstance(written, list | tuple):
        return math.prod(_number(it, params) for it in written)
    return int(written)


@dataclass
class Kernel:
    """Sizes may be any Python, so they are worked out here and travel as parameters."""

    name: str
    source: Any
    problem_size: Any
    grid_divisors: Sequence[Any]
    block_names: Sequence[str]
    defines: Mapping[str, Any] | None
    options: Sequence[str]

    def __post_init__(self) -> None:
        self.block_names = [*self.block_names, *BLOCK[len(self.block_names) :]]
        if isinstance(self.source, list) and len(self.source) == 1:
            self.source = self.source[0]
        if isinstance(self.source, list):
            raise UnsupportedError("kernel_source cannot be several files; use #include")

    def block(self, params: Params) -> list[int]:
        defaults = zip(self.block_names, (256, 1, 1), strict=True)
        return [int(params.get(name, usual)) for name, usual in defaults]

    def _values(self, params: Params) -> dict[str, Value]:
        size = self.problem_size(params) if callable(self.problem_size) else self.problem_size
        sizes = [_number(it, params) for it in (size if isinstance(size, list | tuple) else [size])]
        if not 1 <= len(sizes) <= 3:
            raise InputError("problem_size has from one to three dimensions")
        grid = [
            -(-size // _number(params.get(name, 1) if divisor is None else divisor, params))
            for size, divisor, name in zip(
                [*sizes, 1, 1], self.grid_divisors, self.block_names, strict=False
            )
        ]
        launch = zip([*GRID, *self.block_names], [*grid, *self.block(params)], strict=True)
        return macros({**params, **dict(launch), "kernel_tuner": 1})

    def _own_source(self, params: Params) -> str | None:
        if self.defines is None:
            return str(self.source(params)) if callable(self.source) else None
        source = self.source(params) if callable(self.source) else self.source
        text = source if is_code(source) else Path(source).read_text(encoding="utf-8-sig")
        lines = [f"#undef {name}" for name in self._values(params)]
        for name, value in self.defines.items():
            if callable(value):
                value = value(params)
            else:
                value = re.sub(r"\w+", lambda word: str(params.get(word[0], word[0])), str(value))
            lines.append(f"#define {name} " + str(value).replace("\n", "\\\n"))
        return "\n".join([*lines, "#line 1", text])

    def configuration(self, params: Params, **asked: Any) -> Configuration:
        return Configuration(self._values(params), self._own_source(params), **asked)

    def spec(self, first: Params, args: list[dict[str, Any]]) -> dict[str, Any]:
        return {
            "source": self._own_source(first) or self.source,
            "kernel": self.name,
            "global": [
                f"{grid} * {block}" for grid, block in zip(GRID, self.block_names, strict=True)
            ],
            "local": self.block_names,
            "options": self.options,
            "parameters": {name: [value] for name, value in self._values(first).items()},
            "args": args,
        }

"""Specs with NumPy arrays in them."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from .errors import InputError
from .options import FileName, as_json, plain

Array = NDArray[Any]
Spec = FileName | Mapping[str, Any]

DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(code)
    for name, code in zip(
        "char uchar short ushort int uint long ulong half float double".split(),
        "i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split(),
        strict=True,
    )
}


@dataclass(frozen=True)
class Local:
    """An argument in local memory, of so many elements."""

    size: int | str
    dtype: DTypeLike = np.float32


def scalars(value: Array | np.generic) -> Array:
    """The same values as OpenCL has them: complex numbers are pairs, and truth values are bytes."""
    array = np.ascontiguousarray(value, dtype=value.dtype.newbyteorder("="))
    if array.dtype.fields and "s0" in array.dtype.fields:
        # One of PyOpenCL's vector types.
        return array.view(array.dtype[0])
    if array.dtype.kind == "c":
        return array.view(array.real.dtype)
    return array.view(np.uint8) if array.dtype.kind == "b" else array


def type_name(dtype: np.dtype[Any]) -> str:
    if dtype.names:
        return "struct"
    for name, known in DTYPES.items():
        if known == dtype:
            return name
    raise InputError(f"OpenCL has no type for NumPy's {dtype}")


def arguments(values: Sequence[Any]) -> list[dict[str, Any]]:
    """The `args` of a spec, for a kernel's arguments in their order."""
    described: list[dict[str, Any]] = []
    for index, value in enumerate(values):
        entry: dict[str, Any]
        if isinstance(value, Local):
            entry = {"type": type_name(np.dtype(value.dtype)), "size": value.size, "local": True}
        elif isinstance(value, np.ndarray) and value.ndim > 0:
            entry = {"fill": value}
        elif isinstance(value, np.ndarray | np.generic) and not scalars(value).dtype.names:
            entry = {"value": value}
        else:
            raise InputError(
                f"argument {index} is of the type {type(value).__name__}. "
                "Pass a NumPy array, or a scalar such as numpy.int32(5). A struct by value needs a spec"
            )
        described.append({"name": f"arg{index}", **entry})
    return described


def is_code(source: object) -> bool:
    """Whether a `source` is OpenCL C, and not the name of a file."""
    return isinstance(source, str) and any(sign in source for sign in "\n{")


class Files:
    """The temporary files that stand for a spec's arrays and its inline sources."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.paths: dict[str, Path] = {}
        # For each argument, an array without contents that has the type and shape of its output.
        self.forms: dict[str, Array] = {}

    def _new(self, ending: str) -> Path:
        # The names are the same each time, so that a job can reuse an earlier one's measurements.
        name = f"from-python-{len(self.paths)}{ending}"
        self.paths[name] = self._folder / name
        return self.paths[name]

    def array(self, argument: str, array: Array) -> str:
        self.forms.setdefault(argument, np.broadcast_to(np.zeros((), array.dtype), array.shape))
        path = self._new(".npy")
        np.save(path, scalars(array), allow_pickle=False)
        return path.name

    def table(self, table: Mapping[str, Any]) -> dict[str, Any]:
        """A spec, or its reference, or a step."""
        converted = dict(table)
        if is_code(table.get("source")):
            path = self._new(".cl")
            path.write_text(table["source"], encoding="utf-8")
            converted["source"] = path.name
        if isinstance(table.get("reference"), Mapping):
            converted["reference"] = self.table(table["reference"])
        for key, convert in ("steps", self.table), ("args", self._argument):
            if isinstance(table.get(key), list | tuple):
                converted[key] = [
                    convert(entry) if isinstance(entry, Mapping) else entry for entry in table[key]
                ]
        return converted

    def _argument(self, argument: Mapping[str, Any]) -> dict[str, Any]:
        converted = dict(argument)
        for key in "fill", "file", "expect", "value":
            value = argument.get(key)
            if isinstance(value, np.ndarray | np.generic):
                converted.setdefault("type", type_name(scalars(value).dtype))
            if isinstance(value, np.ndarray) and value.ndim > 0 and key != "value":
                converted[key] = self.array(argument.get("name", ""), value)
            elif isinstance(value, np.ndarray | np.generic):
                items = scalars(value).tolist()
                converted[key] = items[0] if len(items) == 1 else items
        return converted


@contextmanager
def request(
    spec: Spec,
    arrays: Mapping[str, Array] | None,
    expect: Mapping[str, Array] | None,
    options: Mapping[str, Any],
) -> Iterator[tuple[_native.Request, dict[str, Array]]]:
    """A request, which is good until the block ends, and the forms of its outputs."""
    with tempfile.TemporaryDirectory(prefix="clfarm-") as folder:
        files = Files(Path(folder))
        if isinstance(spec, Mapping):
            path, table = Path("the spec"), plain(files.table(spec))
        else:
            path, table = Path(spec), None
        changes = [
            (name, key, files.array(name, np.asarray(array)))
            for key, given in (("file", arrays), ("expect", expect))
            for name, array in (given or {}).items()
        ]
        keywords = as_json(options, "tune")
        yield _native.Request.tuning(path, table, changes, files.paths, keywords), files.forms

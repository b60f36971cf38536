"""Measuring your own configurations within one job."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _native
from .arrays import DTYPES, Array, Form
from .errors import FarmError, InputError, KernelError, SessionError
from .job import Job
from .options import Value, macros


@dataclass(frozen=True)
class Configuration:
    """For one that needs more than a dict of its parameters."""

    parameters: Mapping[str, Value]
    # OpenCL C that stands in for the spec's source. The reference keeps the spec's own.
    source: str | None = None
    # Whether to bring back the output buffers.
    outputs: bool = False
    timed: bool = True
    # Time at least this many runs, however slow it is.
    runs: int = 0


class Result(dict[str, Any]):
    """One configuration on one device class. As a dict it is a line of `farm results --json`."""

    # The configuration's place in the list that was measured.
    index: int
    # What the compiler and the kernel printed.
    log: str
    # By the arguments' names, where they were asked for and the status is "pass".
    outputs: dict[str, Array]

    @property
    def status(self) -> str:
        return str(self["status"])

    @property
    def detail(self) -> str:
        return str(self["detail"])

    @property
    def reason(self) -> dict[str, Any]:
        """`detail` as a value, with its `kind`, `phase`, `code` and `place`. Empty for a plain pass."""
        return dict(self.get("reason", {}))

    @property
    def device(self) -> str:
        return str(self["device"])

    @property
    def parameters(self) -> dict[str, Value]:
        return dict(self["parameters"])

    @property
    def verified(self) -> bool:
        """Its answer was compared with an independent one. `self["verification"]` says more."""
        return bool(self["verified"])

    @property
    def time_ms(self) -> float | None:
        """The median. Only a pass has one."""
        return self.get("time_ms")

    def raise_unless_passed(self) -> None:
        if self.status != "pass":
            message = f"{self.status} on {self.device or self['model']}: {self.detail}\n{self.log}"
            raise KernelError(message.strip())


class Session:
    """Made by `Farm.session`."""

    def __init__(
        self, connection: _native.Connection, native: _native.Session, forms: dict[str, Form]
    ) -> None:
        self._connection = connection
        self._native: _native.Session | None = native
        self._forms = forms
        self.job = Job(connection, native.job())

    def __enter__(self) -> Session:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            self.close()
        except FarmError:
            # It must not hide the error that ended the block.
            if kind is None:
                raise

    def close(self) -> None:
        native, self._native = self._native, None
        if native:
            self.job = Job(self._connection, native.end())

    def measure(
        self, configurations: Iterable[Mapping[str, Value] | Configuration]
    ) -> list[Result]:
        """One result for each configuration and device class, in the configurations' order."""
        return sorted(self.stream(configurations), key=lambda it: (it.index, it["class"]))

    def stream(
        self, configurations: Iterable[Mapping[str, Value] | Configuration]
    ) -> Iterator[Result]:
        """Starts measuring at once, and gives the results as they come."""
        if not self._native:
            raise SessionError("the session is closed")
        if isinstance(configurations, Mapping | Configuration):
            raise InputError("give a list of configurations, even for one")
        whole = [
            it if isinstance(it, Configuration) else Configuration(it) for it in configurations
        ]
        if any(it.runs < 0 for it in whole):
            raise InputError("`runs` cannot be negative")
        if any(it.source == "" for it in whole):
            raise InputError("a configuration's own source is empty")
        asked = [
            (macros(it.parameters), it.source or "", it.outputs, not it.timed, it.runs)
            for it in whole
        ]
        return map(self._result, self._native.measure(json.dumps(asked)))

    def _result(self, text: str) -> Result:
        index, line, log, outputs = json.loads(text)
        result = Result(line)
        result.index, result.log = index, log
        result.outputs = {output["name"]: self._array(**output) for output in outputs}
        return result

    def _array(self, name: str, digest: str, element: str) -> Array:
        data = bytearray(self._connection.download(digest))
        form = self._forms.get(name)
        formed = form.read(data) if form else None
        return np.frombuffer(data, DTYPES[element]) if formed is None else formed

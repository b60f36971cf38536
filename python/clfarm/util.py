"""What Kernel Tuner's scripts take from its module of this name."""

from collections.abc import Iterable, Mapping
from typing import Any


class ErrorConfig(str):
    """Stands for the time of a configuration that has none."""

    def __new__(cls, *_: object) -> "ErrorConfig":
        return super().__new__(cls, cls.__name__)


class InvalidConfig(ErrorConfig):
    pass


class CompilationFailedConfig(ErrorConfig):
    pass


class RuntimeFailedConfig(ErrorConfig):
    pass


def get_config_string(
    params: Mapping[str, Any],
    keys: Iterable[str] | None = None,
    units: Mapping[str, str] | None = None,
) -> str:
    def shown(key: str) -> str:
        value = params[key]
        unit = "" if isinstance(value, ErrorConfig) else (units or {}).get(key, "")
        return f"{key}={value:.3f}{unit}" if isinstance(value, float) else f"{key}={value}{unit}"

    return ", ".join(shown(key) for key in (params if keys is None else keys) if key in params)

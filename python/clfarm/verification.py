"""The verdict on a winner."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Verification:
    """What was checked, what was not, and what speaks against it. `print` shows it as the command does."""

    level: Literal["verified", "unchanged", "overruled", "unverified", "refuted"]
    summary: str
    notes: list[str]
    # Each entry has a `topic` and a `detail`, and for a fault its `reason`.
    checked: list[dict[str, Any]]
    not_checked: list[dict[str, Any]]
    against: list[dict[str, Any]]
    overruled: list[dict[str, Any]]

    def __str__(self) -> str:
        return "\n".join([self.summary, *self.notes])

    def __repr__(self) -> str:
        return f"<{self.summary}>"

"""Why a host's container cannot be inspected."""

from __future__ import annotations

from .secrecy import hide


class Refusal(Exception):
    def __init__(self, cause: str, fix: str, detail: str = "") -> None:
        super().__init__(cause)
        self.facts = {"type": "Unreached", "cause": cause, "fix": fix, "detail": detail}


def last_lines(text: str) -> str:
    return " / ".join(line for line in hide(text).strip().splitlines()[-3:] if line.strip())[-500:]

"""Saves a run, and redacts it and its report with the same new names."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from inspector import files
from inspector.errors import InputError
from inspector.snapshot import store
from inspector.snapshot.run import Run

if TYPE_CHECKING:
    from inspector.redact import Redactor
    from inspector.report.model import Report

R = TypeVar("R", bound="Report")


def check_output(option: str, path: Path, kind: str, is_kind: Callable[[Path], bool], *inputs: Path | None) -> None:
    files.check_writable(path, kind, is_kind)
    if any(one and files.same(one, path) for one in inputs):
        raise InputError(f"{option} {path} would replace a file that this command reads; choose another name")


def altered(run: Run, redacted: Run) -> list[str]:
    """The codes of the findings that differ."""
    from inspector.checks.case import Case
    from inspector.checks.verdict import judge

    was, now = ({(one.code, one.severity, *one.ranks) for one in judge(Case(own)).findings} for own in (run, redacted))
    return sorted({str(one[0]) for one in was ^ now})


class Keeper:
    def __init__(self, save: Path | None, redact: bool, warn: Callable[[str], None], *inputs: Path | None) -> None:
        self._save, self._redact, self._warn, self._was_redacted = save, redact, warn, False
        self._redactor: Redactor | None = None
        if save:
            check_output("--save", save, "a saved run", store.is_replaceable, *inputs)

    def _knowing(self, *runs: Run) -> "Redactor":
        from inspector.redact import Redactor

        self._redactor = self._redactor or Redactor(runs)
        return self._redactor

    def keep(self, run: Run, *others: Run | None) -> None:
        """The report may also name the hosts of the `others`."""
        self._was_redacted = run.redacted
        redactor = self._knowing(run, *filter(None, others)) if self._redact else None
        if self._save:
            store.save(kept := redactor.run(run) if redactor else run, self._save)
            if redactor and (codes := altered(run, kept)):
                self._warn(f"the redacted run replays to other findings ({', '.join(codes)}); send the report with it")

    def report(self, report: R) -> R:
        if self._redact:
            blamed = (host for one in report.findings for host in one.hosts)
            self._knowing().meet([*report.hosts, *(one.host for one in report.ranks), *blamed])
            report = self._knowing()(report)
        report.redacted = self._redact or self._was_redacted
        return report

    def text(self, text: str) -> str:
        return self._knowing()(text) if self._redact else text

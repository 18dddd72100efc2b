"""Where a report goes: standard output in one form, and any number of files."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TypeVar

from typer import Exit

from inspector import files
from inspector.checks.verdict import EXIT_STATUS
from inspector.errors import InputError
from inspector.report import views
from inspector.report.model import Report
from inspector.report.page import Page
from inspector.snapshot import store
from inspector.snapshot.run import Run

if TYPE_CHECKING:
    from inspector.redact import Redactor

R = TypeVar("R", bound=Report)


def begins(path: Path, *starts: bytes) -> bool:
    return files.start_of(path).lstrip().lower().startswith(starts)


@dataclass
class Output:
    as_json: bool = False
    markdown: bool = False
    html: Path | None = None
    junit: Path | None = None
    redact: bool = False
    save: Path | None = None
    verbose: bool = False
    _redactor: "Redactor | None" = field(default=None, init=False)
    _was_redacted: bool = field(default=False, init=False)
    _failures: list[InputError] = field(default_factory=list, init=False)

    def check(self, *inputs: Path | None) -> None:
        """Before the work, so that a slip costs neither a run nor a file."""
        if self.as_json and self.markdown:
            raise InputError("--json and --markdown both go to standard output; give only one")
        kinds = {
            "--save": (self.save, "a saved run", store.is_saved_run),
            "--html": (self.html, "an HTML page", lambda path: begins(path, b"<!doctype html")),
            "--junit": (self.junit, "an XML file", lambda path: begins(path, b"<?xml", b"<testsuite")),
        }
        outputs = {option: path for option, (path, _, _) in kinds.items() if path}
        for option, path in outputs.items():
            files.check_writable(path, *kinds[option][1:])
            if any(one and files.same(one, path) for one in inputs):
                raise InputError(f"{option} {path} would replace a file that this command reads; choose another name")
        for first, second in combinations(outputs, 2):
            if files.same(outputs[first], outputs[second]) and not files.is_stream(outputs[first]):
                raise InputError(f"{first} and {second} both name {outputs[first]}; give each its own file")

    @contextmanager
    def _later(self) -> Iterator[None]:
        """A full disk must not cost the report too."""
        try:
            yield
        except InputError as error:
            self._failures.append(error)

    def keep(self, run: Run, *others: Run | None) -> None:
        """Saves the run before it is judged. The report may also name the hosts of the `others`."""
        self._was_redacted = run.redacted
        if self.redact:
            from inspector.redact import Redactor

            self._redactor = Redactor([run, *filter(None, others)])
        if self.save:
            kept = self._redactor.run(run) if self._redactor else run
            with self._later():
                store.save(kept, self.save)
            if self._redactor:
                warn_if_altered(run, kept)

    def shared(self, report: R) -> R:
        """The report as it may be shown. Its files are written."""
        if self.redact:
            from inspector.redact import Redactor

            self._redactor = self._redactor or Redactor()
            self._redactor.meet([*report.hosts, *(one.host for one in report.ranks)])
            report = self._redactor(report)
        report.redacted = self.redact or self._was_redacted
        if self.html:
            from inspector.report import html  # type: ignore[attr-defined, unused-ignore]

            with self._later():
                files.write(self.html, html.render(report, self.verbose).encode())
        if self.junit:
            from inspector.report import junit

            with self._later():
                files.write(self.junit, junit.render(report).encode())
        return report

    def print(self, text: str) -> None:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode(errors="replace"))
        sys.stdout.flush()

    def text(self, text: str) -> str:
        return self._redactor(text) if self._redactor else text

    def show(self, report: Report) -> None:
        if self.as_json:
            self.print(report.to_json() + "\n")
        elif self.markdown:
            from inspector.report import markdown

            self.print(markdown.render(report, self.verbose))
        else:
            views.show(report, Page(), self.verbose)
            sys.stdout.flush()

    def leave(self, report: Report) -> NoReturn:
        if self._failures:
            raise InputError("; ".join(map(str, self._failures)))
        raise Exit(EXIT_STATUS[report.verdict])

    def finish(self, report: Report) -> NoReturn:
        self.show(self.shared(report))
        self.leave(report)


def warn_if_altered(run: Run, redacted: Run) -> None:
    from inspector.checks.case import Case
    from inspector.checks.verdict import judge

    was, now = ({(one.code, one.severity, *one.ranks) for one in judge(Case(own)).findings} for own in (run, redacted))
    if codes := sorted({str(one[0]) for one in was ^ now}):
        advice = "send this report along with it"
        print(f"warning: the redacted run replays to other findings ({', '.join(codes)}); {advice}", file=sys.stderr)

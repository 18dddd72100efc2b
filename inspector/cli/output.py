"""Where a report goes: standard output in one form, and any number of files.

The renderers are imported when they are needed, so that the hosts are dialled first.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from typer import Exit

from inspector import files
from inspector.errors import InputError
from inspector.snapshot.run import Run
from inspector.tasks.keeping import Keeper, R, check_output

if TYPE_CHECKING:
    from inspector.report.model import Report


def is_page(path: Path) -> bool:
    return files.start_of(path).lstrip().lower().startswith(b"<!doctype html")


def is_junit(path: Path) -> bool:
    return bool(re.match(rb"\s*(<\?xml[^>]*>\s*)?<testsuite", files.start_of(path)))


@dataclass
class Output:
    as_json: bool = False
    markdown: bool = False
    html: Path | None = None
    junit: Path | None = None
    redact: bool = False
    save: Path | None = None
    verbose: bool = False
    inputs: tuple[Path | None, ...] = ()

    def __post_init__(self) -> None:
        """Checks before the work, so that a slip costs neither a run nor a file."""
        if self.as_json and self.markdown:
            raise InputError("--json and --markdown both go to standard output; give only one")
        self._failures: list[InputError] = []
        self._keeper = Keeper(
            self.save, self.redact, lambda text: print("warning:", text, file=sys.stderr), *self.inputs
        )
        if self.html:
            check_output("--html", self.html, "an HTML page", is_page, *self.inputs)
        if self.junit:
            check_output("--junit", self.junit, "a JUnit file", is_junit, *self.inputs)
        named = {"--save": self.save, "--html": self.html, "--junit": self.junit}
        for (first, own), (second, other) in combinations(named.items(), 2):
            if own and other and files.same(own, other) and not files.is_stream(own):
                raise InputError(f"{first} and {second} both name {own}; give each its own file")

    @contextmanager
    def _later(self) -> Iterator[None]:
        """A full disk must not cost the report too."""
        try:
            yield
        except InputError as error:
            self._failures.append(error)

    def keep(self, run: Run, *others: Run | None) -> None:
        """Before the run is judged, so that it is saved whatever happens then."""
        with self._later():
            self._keeper.keep(run, *others)

    def shared(self, report: R) -> R:
        """The report as it may be shown. Its files are written."""
        from inspector.report.forms import render

        report = self._keeper.report(report)
        for form, path in (("html", self.html), ("junit", self.junit)):
            with self._later():
                if path:
                    files.write(path, render(report, form, self.verbose).encode())
        return report

    def print(self, text: str, redacted: bool = True) -> None:
        """What is not taken from a shared report is not yet `redacted`."""
        sys.stdout.flush()
        sys.stdout.buffer.write((text if redacted else self._keeper.text(text)).encode(errors="replace"))
        sys.stdout.flush()

    def show(self, report: "Report") -> None:
        from inspector.report import views
        from inspector.report.forms import render
        from inspector.report.page import Page

        if self.as_json or self.markdown:
            self.print(render(report, "json" if self.as_json else "markdown", self.verbose))
        else:
            views.show(report, Page(), self.verbose)
            sys.stdout.flush()

    def leave(self, report: "Report") -> NoReturn:
        from inspector.checks.verdict import EXIT_STATUS

        if self._failures:
            raise InputError("; ".join(map(str, self._failures)))
        raise Exit(EXIT_STATUS[report.verdict])

    def finish(self, report: "Report") -> NoReturn:
        self.show(self.shared(report))
        self.leave(report)

"""Any report in any form, as text."""

import io
from importlib import import_module

from inspector.errors import InputError
from inspector.report import views
from inspector.report.model import Report
from inspector.report.page import Page

FORMS = ("text", "json", "markdown", "html", "junit")


def render(report: Report, form: str, verbose: bool = False) -> str:
    if form not in FORMS:
        raise InputError(f"{form!r} is not a form of report; choose from {', '.join(FORMS)}")
    if form == "json":
        return report.to_json() + "\n"
    if form == "text":
        views.show(report, Page(file := io.StringIO()), verbose)
        return file.getvalue()
    # Each of the others has a module of its name, and most runs need none of them.
    text: str = import_module(f"inspector.report.{form}").render(report, verbose)
    return text

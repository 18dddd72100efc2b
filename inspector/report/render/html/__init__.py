"""Any report as one page that needs no network."""

from base64 import b64encode
from functools import cache
from hashlib import sha256

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from inspector import __version__
from inspector.report.document import Section
from inspector.report.model import Report
from inspector.report.render.html import markup
from inspector.report.render.html.sections import arrange
from inspector.resources import TEMPLATES


@cache
def templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES / "html"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=markup.harmless,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= markup.FILTERS
    return environment


def inlined(name: str) -> dict[str, Markup]:
    """Return a style or a script with its hash, by which the page's policy admits it and nothing else."""
    text = templates().get_template(name).render()
    return {"text": Markup(text), "hash": Markup(b64encode(sha256(text.encode()).digest()).decode())}


def render(report: Report, document: list[Section]) -> str:
    top, sections = arrange(report, document)
    page = templates().get_template("page.j2")
    style, script = inlined("page.css"), inlined("copy.js")
    made_by = {"command": report.COMMAND, "version": __version__}
    return page.render(report=report, top=top, sections=sections, style=style, script=script, made_by=made_by)

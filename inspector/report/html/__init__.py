"""Any report as one page that needs no network."""

from base64 import b64encode
from functools import cache
from hashlib import sha256

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from inspector import __version__
from inspector.report.html import markup
from inspector.report.html.sections import arrange
from inspector.report.model import Report


@cache
def templates() -> Environment:
    found = Environment(
        loader=PackageLoader("inspector", "templates/html"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=markup.harmless,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    found.filters |= markup.FILTERS
    return found


def inlined(name: str) -> dict[str, Markup]:
    """The page's policy admits its own style and script by their hashes, and nothing else."""
    text = templates().get_template(name).render()
    return {"text": Markup(text), "hash": Markup(b64encode(sha256(text.encode()).digest()).decode())}


def render(report: Report, verbose: bool = False) -> str:
    top, sections = arrange(report, verbose)
    page = templates().get_template("page.j2")
    style, script = inlined("page.css"), inlined("copy.js")
    made_by = {"command": report.COMMAND, "version": __version__}
    return page.render(report=report, top=top, sections=sections, style=style, script=script, made_by=made_by)

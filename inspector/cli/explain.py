"""inspect explain"""

from typing import Annotated

from typer import Argument


def codes(incomplete: str) -> list[str]:
    from inspector.report import playbooks

    return [code for code in playbooks.codes() if code.startswith(incomplete)]


Code = Annotated[
    str | None, Argument(metavar="[CODE]", help="A finding's code.", show_default=False, autocompletion=codes)
]


def explain(code: Code = None) -> None:
    """Print the playbook of a finding code, or list the codes.

    \b
    Example:
      inspect explain subnet-routing-off
    """
    from rich.markdown import Markdown

    from inspector.report import playbooks
    from inspector.report.page import Page

    page = Page()
    if code is None:
        page.table([["code", "meaning"], *([one, playbooks.title(one)] for one in playbooks.codes())])
    elif page.console.is_terminal:
        page.console.print(Markdown(playbooks.read(code)), width=page.width, soft_wrap=False)
    else:
        print(playbooks.read(code), end="")

"""inspect explain"""

import sys
from typing import Annotated

from typer import Argument


def complete_code(incomplete: str) -> list[str]:
    from inspector.checks import playbooks

    return [code for code in playbooks.codes() if code.startswith(incomplete)]


Code = Annotated[
    str | None, Argument(metavar="[CODE]", help="A finding's code.", show_default=False, autocompletion=complete_code)
]


def explain(code: Code = None) -> None:
    """Print the playbook of a finding code, or list the codes.

    \b
    Example:
      inspect explain subnet-routing-off
    """
    from rich.markdown import Markdown

    from inspector.checks import playbooks
    from inspector.report.document import Row, Table
    from inspector.report.render.terminal import Terminal

    terminal = Terminal(sys.stdout)
    if code is None:
        terminal.table(Table(["code", "meaning"], [Row(name, playbooks.title(name)) for name in playbooks.codes()]))
    elif terminal.console.is_terminal:
        terminal.console.print(Markdown(playbooks.read(code)), width=terminal.width, soft_wrap=False)
    else:
        print(playbooks.read(code), end="")

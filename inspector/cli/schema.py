"""inspect schema"""

from typing import Annotated

from typer import Argument


def schema(
    name: Annotated[str, Argument(metavar="NAME", help="hosts, report, or a command for its own report.")],
) -> None:
    """Print the JSON Schema of hosts.yaml or of a report.

    \b
    Examples:
      inspect schema hosts > hosts.schema.json
      inspect schema bench
    """
    from inspector.report.schema import text

    print(text(name), end="")

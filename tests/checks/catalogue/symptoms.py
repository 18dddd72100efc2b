"""python -m tests.checks.catalogue.symptoms

Writes the table of docs/symptoms.md from the playbooks' front matter.
"""

import re
from typing import get_args

from inspector.checks import playbooks
from inspector.wording import grouped
from tests.support.paths import ROOT

PAGE = ROOT / "docs" / "symptoms.md"
TABLE = re.compile(r"(^\|.*\n)+", re.MULTILINE)
HEADINGS = {
    "before-nccl": "Before NCCL starts",
    "init": "In init",
    "first-collective": "In the first collective",
    "later": "After NCCL has connected",
    "speed": "It works, slowly",
    "no-effect": "A change has no effect",
}


def table():
    rows = ["| What you see | Codes |", "|---|---|"]
    for stage in get_args(playbooks.Stage):
        rows.append(f"| **{HEADINGS[stage]}** | |")
        signs = ((playbooks.relations(code).seen_as.get(stage), f"`{code}`") for code in playbooks.codes())
        codes_by_sign = grouped((sign, code) for sign, code in signs if sign)
        rows += [f"| {sign} | {', '.join(codes)} |" for sign, codes in sorted(codes_by_sign.items())]
    return "\n".join(rows) + "\n"


def page():
    """Return the page with the table as the playbooks now give it."""
    return TABLE.sub(lambda _: table(), PAGE.read_text(), count=1)


if __name__ == "__main__":
    PAGE.write_text(page())

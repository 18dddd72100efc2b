"""Lines of a fix that are to be pasted. Text from a host or a log must stay text in them."""

import re
import shlex
from collections.abc import Iterable

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
PLAIN_IN_YAML = re.compile(r"\w([\w.@:-]*\w)?", re.ASCII)


def one_line(text: str) -> str:
    """A line break in a name could start a line that looks like a command of ours."""
    return CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def word(value: object) -> str:
    """One word of a shell."""
    return shlex.quote(one_line(str(value)))


def command(*words: object, on: Iterable[str] = ()) -> str:
    return "  " + " ".join(map(word, words)) + remark(on)


def remark(hosts: Iterable[str]) -> str:
    """Says where to run a line. The names are quoted, since an interactive zsh has no comments."""
    names = ", ".join(map(word, hosts))
    return f"  # on {names}" if names else ""


def assignment(name: str, value: str) -> str:
    return f"  {name}={word(value)}"


def host_list(order: Iterable[str]) -> str:
    """For hosts.yaml."""
    names = (one if PLAIN_IN_YAML.fullmatch(one) else "'" + one_line(one).replace("'", "''") + "'" for one in order)
    return f"  hosts: [{', '.join(names)}]"

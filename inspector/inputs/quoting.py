"""A value as it must be written in a file of settings."""

import re

from inspector.errors import InputError

PLAIN = re.compile(r"[\w=^.,:/+@%-]*", re.ASCII)


def dotenv(value: str) -> str:
    """Quote a value so that a shell, Compose and python-dotenv agree, and only if needed: --env-file keeps quotes."""
    if PLAIN.fullmatch(value):
        return value
    for quote, special in (("'", r"'|\\\\|\\$"), ('"', r'["$`\\]')):
        if not re.search(special, value):
            return quote + value + quote
    raise InputError(
        f"the value {value!r} cannot be quoted so that all readers of a .env file agree; use another format"
    )

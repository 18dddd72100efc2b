"""Text from a host or a file stays text."""

import re

CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Without anything that could drive a terminal."""
    return CONTROL.sub("?", text)

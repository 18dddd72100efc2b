"""Keeps text from a host or a file from being anything but text, and counts things in words."""

import re

CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Return the text without anything that could drive a terminal."""
    return CONTROL.sub("?", text)


def unbroken(text: str) -> str:
    """Return printable text with no line break, after which a name could pass for a verdict or a command."""
    return printable(text).replace("\n", "\\n")


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def plural(noun: str, count: int) -> str:
    return f"{noun}s" if count > 1 else noun

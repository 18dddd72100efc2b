"""Visits every text in a run or a report, so that a field that is added later is redacted too."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin

from msgspec import Struct, structs

from inspector.redact.marks import NAMING
from inspector.redact.words import words

T = TypeVar("T")
# These hold no name, and a version can look like an address.
UNTOUCHED = words("code parameters version firmware kernel driver nccl_version require plug_name used_by status")


def is_closed(annotation: object) -> bool:
    """Its values are from a fixed list."""
    parts = get_args(annotation)
    return get_origin(annotation) is Literal or annotation is type(None) or (bool(parts) and all(map(is_closed, parts)))


@cache
def open_fields(kind: type[Struct]) -> list[str]:
    return [one.name for one in structs.fields(kind) if one.name not in UNTOUCHED and not is_closed(one.type)]


def with_texts(value: T, change: Callable[[str], str]) -> T:
    """A copy, with every text and every key changed."""

    def walk(part: Any) -> Any:
        if isinstance(part, str):
            return change(part)
        if isinstance(part, Struct):
            return structs.replace(part, **{name: walk(getattr(part, name)) for name in open_fields(type(part))})
        if isinstance(part, dict):
            return {walk(key): walk(item) for key, item in part.items()}
        if isinstance(part, list | tuple):
            return type(part)(map(walk, part))
        if part is None or isinstance(part, int | float):
            return part
        raise TypeError(f"{type(part).__name__} cannot be redacted")

    changed: T = walk(value)
    return changed


def texts_in(value: object) -> list[str]:
    """Each once, in the order in which they are met. The value of a setting that names a host also comes with it."""
    found: dict[str, str] = {}
    last = ""

    def meet(text: str) -> str:
        nonlocal last
        if last.endswith(NAMING):
            found[f"{last}={text}"] = ""
        last = text
        return found.setdefault(text, text)

    with_texts(value, meet)
    return list(found)

"""Reads a pickle of plain data.

`pickle` is not used even with globals refused: crafted bytes can make it allocate gigabytes or overflow its stack.
"""

import pickletools
from typing import Any

CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
VALUES = {
    "INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "FLOAT", "BINFLOAT",
    "UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8",
}  # fmt: skip
SHORT_TUPLES = {"EMPTY_TUPLE": 0, "EMPTY_LIST": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
MOST_ITEMS_PER_BYTE = 16  # shared stack frames give a real dump about 2
MOST_STEPS = 20_000_000  # an entry takes about 200
MAX_DEPTH = 32
MOST_OPEN = 1 << 20  # values that wait to be put in a list or a dict


class NotPlainError(Exception):
    """The pickle would import something or build an object."""


def pop_from(stack: list[Any], start: int) -> list[Any]:
    """Remove the items from `start` on, and return them."""
    items = stack[start:]
    del stack[start:]
    return items


def build(data: bytes) -> object:
    """Return the value that the pickle's opcodes build. Tuples become lists, so nothing nested is ever hashed."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[object, object] = {}
    for step, (opcode, argument, _) in enumerate(pickletools.genops(data)):
        if not step % 4096 and (step > MOST_STEPS or len(stack) + len(marks) > MOST_OPEN):
            raise ValueError("the pickle holds too many values; dump with a smaller TORCH_FR_BUFFER_SIZE")
        name = opcode.name
        if name in ("BINGET", "LONG_BINGET", "GET"):
            stack.append(memo[argument])
        elif name in VALUES:
            stack.append(argument)
        elif name in ("BINPUT", "LONG_BINPUT", "PUT", "MEMOIZE"):
            memo[len(memo) if name == "MEMOIZE" else argument] = stack[-1]
        elif name == "MARK":
            marks.append(len(stack))
        elif name in SHORT_TUPLES:
            stack.append(pop_from(stack, len(stack) - SHORT_TUPLES[name]))
        elif name in ("TUPLE", "LIST"):
            stack.append(pop_from(stack, marks.pop()))
        elif name in ("APPEND", "APPENDS"):
            items = pop_from(stack, marks.pop() if name == "APPENDS" else -1)
            stack[-1].extend(items)
        elif name == "EMPTY_DICT":
            stack.append({})
        elif name in ("SETITEM", "SETITEMS"):
            items = pop_from(stack, marks.pop() if name == "SETITEMS" else -2)
            stack[-1].update(zip(items[::2], items[1::2], strict=True))
        elif name in CONSTANTS:
            stack.append(CONSTANTS[name])
        elif name not in ("PROTO", "FRAME", "STOP"):
            raise NotPlainError(name)
    return stack.pop()


def expanded_size(item: list[Any] | dict[Any, Any], sizes: dict[int, int], depth: int = 0) -> int:
    """Return the number of values in `item` with its shared parts written out.

    `sizes` holds the result for each part by its id, so each is visited once unless it holds itself.
    """
    if depth > MAX_DEPTH:
        raise ValueError("the pickle expands without end, or is nested too deep")
    if id(item) not in sizes:
        values = item.values() if isinstance(item, dict) else item
        containers = (value for value in values if isinstance(value, list | dict))
        sizes[id(item)] = len(item) + sum(expanded_size(container, sizes, depth + 1) for container in containers)
    return sizes[id(item)]


def load(data: bytes) -> object:
    """Return the pickle's value. Raises ValueError if it is damaged, or its shared parts would expand without bound."""
    try:
        value = build(data)
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError("the pickle is malformed") from error
    if expanded_size([value], {}) > min(MOST_ITEMS_PER_BYTE * len(data), 4 * MOST_STEPS):
        raise ValueError("the pickle expands to far more than its size")
    return value

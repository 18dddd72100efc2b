"""The arithmetic of `$(( ))`, `(( ))` and `let`, on 64-bit integers (bash(1), ARITHMETIC EVALUATION)."""

import operator
import re
from collections import deque
from collections.abc import Callable

from inspector.inputs.shell.unknowns import MARK

Number = int | None  # None if it is not known
LONGEST = 200  # tokens, which also bounds the recursion
TOKEN = re.compile(
    rf"{MARK.pattern}|\d[\w#]*|[A-Za-z_]\w*|\+\+|--|\*\*|&&|\|\||(?:<<|>>|[-+*/%&|^<>=!])=?|\S", re.ASCII
)
NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def quotient(left: int, right: int) -> int:
    """Return the quotient rounded towards zero, as in C."""
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


# From the loosest binding to the tightest.
LEVELS: tuple[dict[str, Callable[[int, int], int]], ...] = (
    {"||": lambda left, right: bool(left or right)},
    {"&&": lambda left, right: bool(left and right)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": lambda left, right: left << right % 64, ">>": lambda left, right: left >> right % 64},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": quotient, "%": lambda left, right: left - right * quotient(left, right)},
    {"**": lambda left, right: pow(left, right, 1 << 64)},
)
LEVEL = {symbol: level for level, operations in enumerate(LEVELS) for symbol in operations}
ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=")


class NotArithmeticError(Exception):
    """The text is not an expression that is understood here."""


def apply(symbol: str, left: Number, right: Number) -> Number:
    if left is None or right is None:
        return None
    if (symbol in ("/", "%") and right == 0) or (symbol == "**" and right < 0):
        return None
    result = int(LEVELS[LEVEL[symbol]][symbol](left, right))
    return (result + (1 << 63)) % (1 << 64) - (1 << 63)


def literal(text: str) -> Number:
    """Return the value of a number as bash writes it: 10, 0x0a, 012 or 10#010."""
    found = re.fullmatch(r"\s*([-+]?)(?:(\d{1,2})#|(0[xX])|(0))?(\w{1,20})\s*", text, re.ASCII)
    if not found:
        return None
    sign, base, hexadecimal, octal, digits = found.groups()
    base = base or (16 if hexadecimal else 8 if octal else 10)
    try:
        return int(sign + digits, int(base))
    except ValueError:
        return None


class Expression:
    """One expression. `read` gives a variable's number, and `assign` sets one."""

    def __init__(self, text: str, read: Callable[[str], Number], assign: Callable[[str, Number], None]) -> None:
        self.tokens = deque(token[0] for token in TOKEN.finditer(text))
        self.read, self.assign = read, assign

    def value(self) -> Number:
        """Return the value. If it is not understood, each variable that it may set is no longer known."""
        tokens = list(self.tokens)
        has_effects = any(token in ("++", "--", *ASSIGNMENTS) for token in tokens)
        is_conditional = any(token in ("?", "&&", "||") for token in tokens)
        if len(tokens) <= LONGEST and not (has_effects and is_conditional):
            try:
                result = self.sequence() if tokens else 0
                if not self.tokens:
                    return result
            except NotArithmeticError:
                pass
        if has_effects:
            for name in filter(NAME.fullmatch, tokens):
                self.assign(name, None)
        return None

    def takes(self, *symbols: str) -> str | None:
        """Remove and return the next token if it is one of these."""
        return self.tokens.popleft() if self.tokens and self.tokens[0] in symbols else None

    def sequence(self) -> Number:
        result = self.assignment()
        while self.takes(","):
            result = self.assignment()
        return result

    def assignment(self) -> Number:
        if len(self.tokens) > 1 and self.tokens[1] in ASSIGNMENTS and NAME.fullmatch(self.tokens[0]):
            name, symbol = self.tokens.popleft(), self.tokens.popleft()
            result = self.assignment()
            if symbol != "=":
                result = apply(symbol[:-1], self.read(name), result)
            self.assign(name, result)
            return result
        condition = self.binary(0)
        if not self.takes("?"):
            return condition
        when_true = self.assignment()
        if not self.takes(":"):
            raise NotArithmeticError
        when_false = self.assignment()
        if condition is None:
            return None
        return when_true if condition else when_false

    def binary(self, lowest: int) -> Number:
        left = self.operand()
        while self.tokens and LEVEL.get(self.tokens[0], -1) >= lowest:
            symbol = self.tokens.popleft()
            binds_rightwards = symbol == "**"
            left = apply(symbol, left, self.binary(LEVEL[symbol] if binds_rightwards else LEVEL[symbol] + 1))
        return left

    def operand(self) -> Number:
        if not self.tokens:
            raise NotArithmeticError
        token = self.tokens.popleft()
        if token == "(":
            result = self.sequence()
            if not self.takes(")"):
                raise NotArithmeticError
            return result
        if token in ("-", "+"):
            return apply(token, 0, self.operand())
        if token == "!":
            return apply("==", 0, self.operand())
        if token == "~":
            return apply("^", -1, self.operand())
        if token in ("++", "--") and self.tokens and NAME.fullmatch(self.tokens[0]):
            name = self.tokens.popleft()
            result = apply(token[0], self.read(name), 1)
            self.assign(name, result)
            return result
        if NAME.fullmatch(token):
            result = self.read(token)
            if step := self.takes("++", "--"):
                self.assign(token, apply(step[0], result, 1))
            return result
        if token[0].isdecimal() or MARK.fullmatch(token):
            return literal(token)
        raise NotArithmeticError

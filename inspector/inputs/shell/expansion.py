"""From a word as it is written to the words that a command gets (bash(1), EXPANSION). File names are not matched."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from tree_sitter import Node

from inspector.inputs.shell import patterns, unknowns
from inspector.inputs.shell.scope import ALWAYS_SET, DEFAULT_IFS, Scope
from inspector.inputs.shell.state import elements
from inspector.inputs.shell.syntax import PLACEHOLDER, Script, Span, word_parts
from inspector.inputs.shell.unknowns import computed, is_known

PARAMETER = r"(?P<prefix>[#!](?=[\w@*]))?(?P<name>[A-Za-z_]\w*|\d+|[@*#?!$-])"
# In text that the grammar left plain: an escape, a reference, or a quote or expansion that it should have seen.
PLAIN = re.compile(
    rf"\\(?P<escaped>.)|\$(?P<bare>[A-Za-z_]\w*|[\d@*#?!$-])|\$\{{{PARAMETER}(?:\[(?P<index>[@*]|\w+)\])?\}}"
    rf"|(?P<placeholder>{PLACEHOLDER})"
    r"|(?P<comment>`#[^`\n]*`)|`(?P<commands>[^`\n]*)`|(?P<unseen>\$[({]|`|(?<=[\[!])\$')",
    re.ASCII | re.DOTALL,
)
HEADER = re.compile(
    rf"\s*\$\{{{PARAMETER}(?:\[(?P<index>[^\]]*)\])?(?P<operator>:?[-=+?]|##?|%%?|//?|\^\^|,,|:|@Q|(?=\}}$))".encode()
)
UNKNOWN = computed("${...}")


class Piece(NamedTuple):
    text: str
    quoted: bool = False  # neither split into words nor read as a pattern
    written: bool = False  # it stands in the script as it is, and is not the value of something


NEXT_WORD = Piece(" ", written=True)  # between the elements of "${array[@]}"


class Expander:
    """Expands the words of one script. `output_of` returns what the commands of a `$( )` would print."""

    def __init__(
        self,
        script: Script,
        scope: Scope,
        output_of: Callable[[Script, Node], str],
        stays_as_written: Callable[[str], bool],
    ) -> None:
        self.script, self.scope, self.output_of, self.stays_as_written = script, scope, output_of, stays_as_written

    def text(self, span: Span, quoted: bool = False) -> str:
        """Return a word that is not split, such as the value of an assignment."""
        return "".join(piece.text for piece in self.pieces(span, quoted))

    def pattern(self, span: Span) -> str:
        return "".join(patterns.escaped(piece.text) if piece.quoted else piece.text for piece in self.pieces(span))

    def words(self, spans: Iterable[Span]) -> list[str]:
        """Return the arguments that these words become."""
        found: list[str] = []
        for span in spans:
            pieces = list(self.pieces(span))
            words = self.split(pieces)
            written = "".join(piece.text for piece in pieces if piece.written and not piece.quoted)
            if len(words) == 1 and "{" in written and "}" in written and ("," in written or ".." in written):
                words = patterns.brace_words(words[0]) or [UNKNOWN]
            self.scope.trace.spend(len(words) // 16)
            found += words
        return found

    def split(self, pieces: Iterable[Piece]) -> list[str]:
        """Return the words that remain when the values outside quotes are split at the characters of IFS."""
        separators = self.scope.text("IFS")
        if separators is None or not is_known(separators):
            separators = DEFAULT_IFS
        words: list[str] = []
        current: str | None = None
        for piece in pieces:
            if piece is NEXT_WORD:
                parts = ["", ""]
            elif piece.quoted or piece.written or not separators:
                parts = [piece.text]
            else:
                parts = re.split(f"[{re.escape(separators)}]", piece.text)
            for position, part in enumerate(parts):
                if position and current is not None:
                    words.append(current)
                    current = None
                if part or piece.quoted:
                    current = (current or "") + part
        return words if current is None else [*words, current]

    def pieces(self, span: Span, quoted: bool = False) -> Iterator[Piece]:
        position = span.start
        if not quoted and re.match(r"~(/|$)", self.script.text(span.start, min(span.start + 2, span.end))):
            yield Piece(computed("$HOME"), quoted=True)
            position += 1
        for node in word_parts(span):
            written = self.script.source[node.start_byte : node.end_byte]
            start = node.end_byte - len(written.lstrip())  # the grammar takes a space before it for part of it
            yield from self.plain(self.script.text(position, start), quoted)
            with self.scope.trace.nested():
                yield from list(self.part(node, start, quoted))
            position = node.end_byte
        yield from self.plain(self.script.text(position, span.end), quoted)

    def plain(self, text: str, quoted: bool) -> Iterator[Piece]:
        """Yield the pieces of text that holds nothing but escapes and simple references."""
        position = 0
        for found in PLAIN.finditer(text):
            if found.start() > position:
                yield Piece(text[position : found.start()], quoted, written=True)
            position = found.end()
            if character := found["escaped"]:
                if character != "\n":
                    keeps_backslash = quoted and character not in '$`"\\'
                    yield Piece(found[0] if keeps_backslash else character, quoted=True)
            elif found["placeholder"]:
                yield Piece(found[0], quoted=True) if quoted else self.placeholder(found[0])
            elif found["commands"] is not None:
                script = Script(found["commands"], self.scope.place, own_lines=False)
                yield Piece(self.output_of(script, script.root), quoted)
            elif found["unseen"]:
                yield Piece(UNKNOWN, quoted)
            elif not found["comment"]:
                name, index = found["bare"] or found["name"], found["index"]
                yield from self.as_pieces(self.values(found["prefix"], name, index), index or name, quoted)
        if position < len(text):
            yield Piece(text[position:], quoted, written=True)

    def placeholder(self, text: str) -> Piece:
        if self.scope.place:
            self.scope.trace.doubts.append(f"{self.scope.place}: a <placeholder> is still to be filled in")
        return Piece(unknowns.filled(re.sub(r"\W", "_", text[1:-1])), quoted=True)

    def part(self, node: Node, start: int, quoted: bool) -> Iterator[Piece]:
        written = self.script.text(start, node.end_byte)
        if node.type == "string":
            inner = list(self.pieces(Span(start + 1, node.end_byte - 1, tuple(node.children)), quoted=True))
            if not inner and "@" not in written:  # "$@" with no arguments is no word, and "" is an empty one
                inner = [Piece("", quoted=True)]
            yield from inner
        elif node.type == "raw_string":
            yield from self.plain(written, quoted) if quoted else [Piece(written[1:-1], quoted=True)]
        elif node.type == "ansi_c_string":
            yield Piece(unescaped(written[2:-1]), quoted=True)
        elif node.type == "arithmetic_expansion" or (written.startswith("$((") and written.endswith("))")):
            brackets = 2 if written.startswith("$((") else 1
            inside = Span(start + 1 + brackets, node.end_byte - brackets, tuple(node.children))
            number = self.scope.calculate(self.text(inside, quoted=True))
            yield Piece(computed("$((...))") if number is None else str(number), quoted)
        elif node.type == "expansion":
            yield from self.parameter(node, quoted)
        else:
            output = self.output_of(self.script, node)
            yield Piece(output if node.type == "command_substitution" else computed("$(...)"), quoted)

    def as_pieces(self, values: list[str] | None, index: str, quoted: bool) -> Iterator[Piece]:
        """Yield a parameter's values. They are separate words if `index` is @."""
        self.scope.trace.count_text(sum(map(len, values or ())))
        if index == "*" and quoted:
            separators = self.scope.text("IFS")
            values = [(" " if separators is None else separators[:1]).join(values or ())]
        elif values is None and index != "@":
            values = [""]
        for position, value in enumerate(values or ()):
            if position:
                yield NEXT_WORD
            yield Piece(value, quoted)

    def values(self, prefix: str | None, name: str, index: str | None) -> list[str] | None:
        """Return the value of `${name}`, `${#name}`, `${!name}` or `${name[index]}` as a list, or None if unset."""
        is_list = index in ("@", "*") or name in ("@", "*")
        if is_list:
            whole = self.scope.value(name)
            is_inherited = isinstance(whole, str) and unknowns.is_one_mark(whole, unknowns.INHERITED)
            found = [] if is_inherited else elements(whole)  # no array is handed down to a script
            if prefix and not all(map(unknowns.has_known_words, found)):
                return [computed(f"${{{prefix}{name}[@]}}")]
            if prefix == "!":
                return list(whole) if isinstance(whole, Mapping) else ["0"][: len(found)]
            return [str(len(found))] if prefix else found or None
        text = self.scope.text(name) if index is None else self.scope.element(name, index)
        if prefix and not is_known(text or ""):
            return [UNKNOWN]
        if prefix == "#":
            return [str(len(text or ""))]
        if prefix == "!":
            text = self.scope.text(text) if text else None
        return None if text is None else [text]

    def parameter(self, node: Node, quoted: bool) -> Iterator[Piece]:
        """Yield the pieces of a `${...}` that has an operator or an index."""
        header = HEADER.match(self.script.source, node.start_byte, node.end_byte)
        if not header or node.has_error:
            yield Piece(UNKNOWN, quoted)
            return
        children = tuple(node.children)
        prefix, name, operator = ((header[group] or b"").decode() for group in ("prefix", "name", "operator"))
        index = None
        if header["index"] is not None:
            index = self.text(Span(*header.span("index"), children))
        values = self.values(prefix, name, index)
        operand = Span(header.end(), node.end_byte - 1, children)
        if self.stays_as_written(name) and name not in self.scope.state.variables:
            yield Piece(computed(self.script.text_of(node).strip()), quoted)
        elif operator and operator[-1] in "-=+?":
            yield from self.alternative(name, index, values, operator, operand, quoted)
        else:
            if operator:
                values = self.edited(name, index, values or [], operator, operand)
            yield from self.as_pieces(values, index or name, quoted)

    def alternative(
        self, name: str, index: str | None, values: list[str] | None, operator: str, operand: Span, quoted: bool
    ) -> Iterator[Piece]:
        """Yield the pieces of `${name:-operand}`, or of the same with =, + or ?."""
        text = "".join(values or ())
        is_inherited = unknowns.is_one_mark(text, unknowns.INHERITED)
        # A value that is worked out counts as set: a default stands for the case that the command fails.
        is_set = values is not None and not is_inherited and (bool(text) or not operator.startswith(":"))
        kind = operator[-1]
        if kind == "?" and not is_set:  # the script stops unless its user has set it
            self.scope.state.forget([name])
            yield Piece(computed(f"${name}"), quoted)
        elif kind == "+":
            is_certain = is_known(text) or unknowns.is_never_empty(text) or name in ALWAYS_SET
            if not is_certain:
                yield self.perhaps(name, is_inherited, operand, quoted)
            elif is_set:
                yield from self.operand(operand, quoted)
            else:
                yield Piece("", quoted and index != "@")
        elif is_set:
            yield from self.as_pieces(values, index or name, quoted)
        else:
            self.scope.trace.presumed_unset |= unknowns.inherited_names(text)
            pieces = list(self.operand(operand, quoted))
            if kind == "=":
                self.scope.assign(name, "".join(piece.text for piece in pieces))
            yield from pieces

    def operand(self, span: Span, quoted: bool) -> Iterator[Piece]:
        """Yield the pieces of the text after `:-`, which is split into words like a value."""
        if quoted:
            yield Piece("", quoted=True)
        for piece in self.pieces(span, quoted):
            yield piece if piece is NEXT_WORD else piece._replace(written=False)

    def perhaps(self, name: str, is_inherited: bool, operand: Span, quoted: bool) -> Piece:
        """Return `${name:+operand}` where it is not known whether the variable is set."""
        words = self.split(self.operand(operand, quoted))
        if words and unknowns.starts_with_flag(words):
            return Piece(unknowns.optional_flags(words), quoted)
        return Piece(unknowns.inherited(name) if is_inherited else computed(f"${name}"), quoted)

    def edited(self, name: str, index: str | None, values: list[str], operator: str, operand: Span) -> list[str]:
        """Return the values with a part cut out or replaced."""
        unknown = computed(f"${{{name}...}}")
        if operator == ":":
            is_list = (index or name) in ("@", "*")
            return self.sliced(["", *values] if name in ("@", "*") else values, is_list, operand) or [unknown]
        if operator == "@Q":
            return ["'" + value.replace("'", "'\\''") + "'" for value in values]
        middle = operand.end
        if operator[0] == "/":
            slash = re.compile(rb"(?:\\.|[^/])*", re.DOTALL).match(self.script.source, operand.start, operand.end)
            middle = slash.end() if slash else middle
        pattern = self.pattern(Span(operand.start, middle, operand.nodes))
        replacement = self.text(Span(min(middle + 1, operand.end), operand.end, operand.nodes))
        has_unseen_quotes = re.search(r"""["']""", pattern + replacement)
        edited = []
        for value in values:
            result: str | None
            if unknowns.is_one_mark(value, unknowns.INHERITED):
                result = value
            elif operator[0] in "#%" and is_known(pattern) and not is_known(value):
                result = patterns.trimmed_beside_unknown(value, operator, pattern)
            elif has_unseen_quotes or not is_known(value + pattern):
                result = None
            elif operator in ("^^", ",,"):
                result = value.upper() if operator == "^^" else value.lower()
            elif operator[0] == "/":
                result = patterns.replaced(value, operator, pattern, replacement)
            else:
                result = patterns.trimmed(value, operator, pattern)
            self.scope.trace.spend(len(value) // 32)
            edited.append(unknown if result is None else result)
        return edited or [""]

    def sliced(self, values: list[str], is_list: bool, operand: Span) -> list[str] | None:
        """Return `${name:offset:length}`, or None if it is not known."""
        offset_text, has_length, length_text = self.text(operand, quoted=True).partition(":")
        offset, length = self.scope.calculate(offset_text), self.scope.calculate(length_text)
        if offset is None or length is None or not all(map(is_known, values)):
            return None
        end = length if has_length else None
        if is_list:
            return values[offset:][:end] or [""]
        text = "".join(values)
        return [text[offset:][:end] if offset >= -len(text) else ""]


def unescaped(text: str) -> str:
    """Return the text with C's escapes, such as \\n, turned into their characters."""

    def character(found: re.Match[str]) -> str:
        return codecs.decode(found[0], "unicode_escape")

    return re.sub(r"""\\(?:[abfnrtv\\'"]|x[0-7][0-9a-fA-F]|[01][0-7]{2})""", character, text).replace("\0", "")

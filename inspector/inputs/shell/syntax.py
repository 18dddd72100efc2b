"""A script's syntax tree, from tree-sitter's grammar of bash."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import count, pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser, Point

from inspector.errors import InputError

MAX_SCRIPT = 256 << 10
# The parser's work grows with the square of a pipeline's length, and of some runs of errors, in which it keeps reading
# ahead. A sound script of the largest size is read in a few hundred pieces.
MAX_PIPES = 2000
MAX_PIECES, PIECE = 20_000, 1024
# Whatever stands between these in a word is plain text, or a `$NAME`.
WORD_PARTS = (
    "string",
    "raw_string",
    "ansi_c_string",
    "expansion",
    "command_substitution",
    "process_substitution",
    "arithmetic_expansion",
)
# The grammar misreads these without reporting an error: it cuts `$A:/x/$B/y` into two words, ends a word at backticks,
# takes the rest of the script into a `#comment` in them, and groups the operators of `[` wrongly. So it parses a copy
# in which they are covered by plain characters, and each node's text is taken from the original at the same offsets.
PLACEHOLDER = (
    r"(?<![^\s=:/])<[A-Za-z][\w .-]{0,60}(?:\([\w ./-]{1,60}\))?(?<! )>"  # as in a README, and not two redirections
)
_READ_AS_A_WORD = (
    PLACEHOLDER.encode(),
    rb"\\[\\ $]",  # an escape
    rb"\$[\w@*#?!$-]|\$\{[#!]?\w+(?:\[[@*]\])?\}",  # a reference with no operator
    rb"\$(?=[\s/|)]|\Z)",  # a dollar that starts none
    rb"(?<![^\s;&|(!])\[(?=\s)",  # the test command
    rb"(?<=\*)\[!?\$'[^'\n]{0,40}'\]",  # a pattern with escapes in it
    rb"`(?!#)[^`'\"\n\\]*`",  # a simple command in backticks
)
_MISREAD = re.compile(rb"(?P<word>" + b"|".join(_READ_AS_A_WORD) + rb")|`#[^`\n]*`")
# It refuses a here-string after a loop, which it is shown as `<`, and sums in `${NAME:offset}`, shown as zeros.
_REFUSED = re.compile(rb"<<<|(?P<start>\$\{\w+(?:\[[@*]\])?:)(?![-=+?])(?:[^{}()'\"`\n]|\$\{#?\w+\}){1,80}(?=\})")
_HERE_DOCUMENT_IN_BACKGROUND = re.compile(rb"(<<[^\n]{1,200}[^&\n])&(?=[ \t]*\n)")  # the & changes nothing here
# A here-document with no command is used as a comment. The grammar refuses it.
_BLOCK_COMMENT = re.compile(rb"(?<!\\\n)^[ \t]{0,40}<< ?(['\"]?)(\w+)\1\n(?:.{0,500}\n){0,100}?\2$", re.MULTILINE)
_FOR_WITHOUT_LIST = re.compile(rb"(\bfor \w+) do\b")  # needs a semicolon
# It also refuses other arithmetic, such as 10#$A. That is covered too, unless it has quotes or commands in it.
_IN_ARITHMETIC = re.compile(rb"(?:[^()'\"`{}$]|\$\{[^{}()'\"`:]{1,80}\}|\$(?![({])){0,400}")
_LONGEST_ARITHMETIC = 400
# These are read from their text, so a fault of the grammar inside them does no harm.
_READ_AS_TEXT = ("expansion", "arithmetic_expansion", "heredoc_body")


@dataclass(frozen=True)
class Span:
    """One word: its offsets, and the nodes that the grammar made of it."""

    start: int
    end: int
    nodes: tuple[Node, ...]


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def _covered(found: re.Match[bytes]) -> bytes:
    # A dot cannot be part of a name, so `$A=1` does not become an assignment.
    return (b"." if found["word"] else b" ") * len(found[0])


def _blank(found: re.Match[bytes]) -> bytes:
    return re.sub(rb"[^\n]", b" ", found[0])


def _accepted(found: re.Match[bytes]) -> bytes:
    return found["start"].ljust(len(found[0]), b"0") if found["start"] else b"<  "


def _end_of_arithmetic(source: bytes, start: int) -> int | None:
    """Return the offset of the `))` that closes the plain arithmetic at `start`, or None."""
    position, depth = start, 0
    while position < start + _LONGEST_ARITHMETIC:
        plain = _IN_ARITHMETIC.match(source, position)
        position = plain.end() if plain else position
        bracket = source[position : position + 1]
        if bracket == b")" and depth == 0:
            return position if source.startswith(b"))", position) else None
        if bracket not in (b"(", b")"):
            return None
        depth += 1 if bracket == b"(" else -1
        position += 1
    return None


def _with_zeros(source: bytes) -> bytes:
    """Return the source with a 0 for each arithmetic expression. Line ends and those of `for (( ; ; ))` stay."""
    covered = bytearray(source)
    for opening in re.finditer(rb"\(\(", source):
        start = opening.end()
        if covered[start - 1] == source[start - 1] and (end := _end_of_arithmetic(source, start)):
            blank = re.sub(rb"[^\n;]", b" ", source[start:end])
            covered[start:end] = re.sub(rb"(\A|;)(\n*) ", rb"\1\g<2>0", blank)
    return bytes(covered)


class Script:
    """The text of a script and its tree. Raises InputError if it is too long, or is not bash."""

    def __init__(self, text: str, name: str, own_lines: bool = True) -> None:
        """`name` is how messages show it. Text that was put together, as for `eval`, has no `own_lines` to name."""
        self.name, self.own_lines = name, own_lines
        self.source = text.encode(errors="replace") + b"\n\n"  # a last backslash takes one of them
        if len(self.source) > MAX_SCRIPT:
            raise self.error(
                None, f"the script is longer than the limit of {MAX_SCRIPT >> 10} KiB. Is it the right one?"
            )
        accepted = _FOR_WITHOUT_LIST.sub(rb"\1;do", _REFUSED.sub(_accepted, _with_zeros(self.source)))
        accepted = _BLOCK_COMMENT.sub(_blank, accepted)
        self.covered = _MISREAD.sub(_covered, _HERE_DOCUMENT_IN_BACKGROUND.sub(rb"\1 ", accepted))
        if len(re.findall(rb"(?<!\|)\|(?!\|)", self.covered)) > MAX_PIPES:
            raise self.error(None, f"the script has more than {MAX_PIPES} pipes. Give the launch command alone.")
        self.root = self._parsed()
        if fault := _first_fault(self.root):
            cause = "no closing quotation" if fault.type in ('"', "'") else "this could not be read as bash"
            raise self.error(fault, f"{cause}. Check the quotes and brackets, as `bash -n` does.")

    def _parsed(self) -> Node:
        """Return the root of the tree. Raises InputError if the parser reads more than MAX_PIECES."""
        asked = count()

        def piece(offset: int, _: Point) -> bytes:
            return self.covered[offset : offset + PIECE] if next(asked) < MAX_PIECES else b""

        root = _parser().parse(piece).root_node
        if next(asked) > MAX_PIECES:
            raise self.error(_first_fault(root), "this could not be read as bash. Check it with `bash -n`.")
        return root

    def text(self, start: int, end: int) -> str:
        return self.source[start:end].decode(errors="replace")

    def text_of(self, node: Node) -> str:
        return self.text(node.start_byte, node.end_byte)

    def place(self, node: Node | None) -> str:
        """Return "train.sh:12", or nothing for a command that was pasted."""
        if node is None or not self.own_lines:
            return self.name
        return f"{self.name}:{node.start_point[0] + 1}"

    def error(self, node: Node | None, message: str) -> InputError:
        return InputError(f"{self.place(node) or 'the launch command'}: {message}")

    def trailing_comments(self) -> Iterator[str]:
        """Yield the comments that follow one of the script's own commands on its line."""
        for before, node in pairwise(self.root.children):
            if node.type == "comment" and before.end_point[0] == node.start_point[0]:
                yield self.text_of(node)

    def words(self, nodes: Iterable[Node]) -> list[Span]:
        """Return the words that these nodes make. Two with no space between them are one word."""
        spans: list[Span] = []
        for node in nodes:
            if spans and not self.covered[spans[-1].end : node.start_byte].replace(b"\\\n", b""):
                spans[-1] = Span(spans[-1].start, node.end_byte, (*spans[-1].nodes, node))
            else:
                spans.append(span_of(node))
        return spans


def span_of(node: Node) -> Span:
    return Span(node.start_byte, node.end_byte, (node,))


def _first_fault(root: Node) -> Node | None:
    """Return the place of the first syntax error that matters, or None."""
    pending = [root]
    while pending:
        node = pending.pop()
        if node.is_error:
            return next((child for child in node.children if not child.is_named or child.has_error), node)
        if node.is_missing:
            return node
        is_arithmetic = node.type == "compound_statement" and node.children[0].type == "(("
        if node.has_error and node.type not in _READ_AS_TEXT and not is_arithmetic:
            pending += reversed(node.children)
    return None


def word_parts(span: Span) -> Iterator[Node]:
    """Yield the outermost quotes and expansions inside a word, in order."""
    pending = list(reversed(span.nodes))
    while pending:
        node = pending.pop()
        if node.end_byte <= span.start or node.start_byte >= span.end:
            continue
        # The grammar counts a space before an expansion in quotes as part of it.
        is_inside = node.end_byte <= span.end and node.start_byte >= span.start
        if node.type in WORD_PARTS and is_inside:
            yield node
        else:
            pending += reversed(node.children)


def statements(nodes: Iterable[Node]) -> list[Node]:
    """Return the nodes that are neither punctuation, keywords nor comments."""
    return [node for node in nodes if node.is_named and node.type != "comment"]


def field(node: Node, name: str) -> Node:
    """Return a child that the grammar gives every node of this type."""
    child = node.child_by_field_name(name)
    assert child is not None
    return child

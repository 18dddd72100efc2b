"""The codes in the source, the playbooks and the table of symptoms are one set."""

import ast
import re
from functools import cache
from pathlib import Path

import inspector
from inspector.report import playbooks

CHECKS = Path(inspector.__file__).parent / "checks"
TESTS = Path(__file__).parents[1]
CODE = re.compile(r"[a-z]+(-[a-z]+)+")


def texts(node):
    if isinstance(node, ast.IfExp):
        return texts(node.body) + texts(node.orelse)
    return [node.value] if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value else []


def parameters(node):
    if isinstance(node, ast.FunctionDef):
        return [one.arg for one in node.args.args if one.arg != "self"]
    fields = node.body if isinstance(node, ast.ClassDef) else []
    return [one.target.id for one in fields if isinstance(one, ast.AnnAssign)]


def given_as_code(node, places):
    if isinstance(node, ast.keyword) and node.arg == "code":
        return texts(node.value)
    if isinstance(node, ast.Assign) and getattr(node.targets[0], "attr", "") == "code":
        return texts(node.value)
    if isinstance(node, ast.Call):
        at = places.get(getattr(node.func, "id", None) or getattr(node.func, "attr", None))
        return texts(node.args[at]) if at is not None and at < len(node.args) else []
    return []


def in_a_row(node):
    """Tables have rows of a code, perhaps a message, and a fix."""
    if not (isinstance(node, ast.Tuple) and len(node.elts) > 1):
        return []
    words = texts(node.elts[1])
    sentence = " " in words[0] if words else isinstance(node.elts[1], ast.JoinedStr | ast.Name | ast.Starred)
    return list(filter(CODE.fullmatch, texts(node.elts[0]))) if sentence else []


@cache
def emitted():
    nodes = [node for path in CHECKS.rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    places = {node.name: own.index("code") for node in nodes if "code" in (own := parameters(node))}
    return {code for node in nodes for code in [*given_as_code(node, places), *in_a_row(node)]}


def test_every_code_has_a_playbook_and_every_playbook_a_code():
    assert emitted() == set(playbooks.codes())


def test_every_code_is_in_the_table_of_symptoms():
    rows = [line.split(" | ") for line in (TESTS.parent / "docs/symptoms.md").read_text().splitlines()]
    assert {code for row in rows if len(row) == 3 for code in re.findall(r"`(.*?)`", row[1])} == set(playbooks.codes())


def test_every_playbook_is_whole_and_refers_only_to_codes_that_exist():
    for code in playbooks.codes():
        page = playbooks.read(code)
        assert page.startswith(f"# {code}: ")
        assert re.findall(r"^## (.*)", page, re.MULTILINE) == ["Symptom", "Cause", "How to tell", "Fix"], code
        assert set(re.findall(r"[Ss]ee\s+`([a-z-]+)`", page)) <= set(playbooks.codes()), code


def test_every_code_is_named_in_a_test():
    tests = "".join(path.read_text() for path in TESTS.rglob("test_*.py"))
    assert [code for code in playbooks.codes() if f'"{code}' not in tests] == []

"""The registry of checks, the log signatures, the playbooks and the cases agree."""

import pkgutil
import re
from importlib import import_module

import pytest

import inspector.checks
from inspector.analysis.logs import signatures
from inspector.checks import playbooks, registry
from inspector.checks.context import Context
from inspector.checks.diagnostic import Diagnostic
from inspector.checks.engine import judge
from inspector.checks.questions import ClusterQuestion
from inspector.facts.run import Run
from tests.checks.catalogue import symptoms
from tests.checks.catalogue.cases import CASES
from tests.support import facts


def test_every_code_of_a_check_or_a_signature_has_a_playbook():
    named = {code for check in registry.checks() for code in check.codes if code != registry.ANY_CODE}
    named |= {signature.code for signature in signatures.by_id().values() if signature.code}
    assert named - set(playbooks.codes()) == set()


def test_every_playbook_has_a_case_that_fires_and_a_near_miss():
    """test_cases.py runs them, so a code that nothing raises fails there."""
    assert set(playbooks.codes()) - {case.code for case in CASES.values()} == set()


def test_every_module_with_a_check_is_run():
    for module in pkgutil.walk_packages(inspector.checks.__path__, "inspector.checks."):
        import_module(module.name)
    assert registry.unlisted_modules() == []


@pytest.mark.parametrize("code", playbooks.codes())
def test_a_playbook_is_whole_and_refers_only_to_codes_that_exist(code):
    page, relations = playbooks.read(code), playbooks.relations(code)
    assert page.startswith(f"# {code}: ")
    assert re.findall(r"^## (.*)", page, re.MULTILINE) == ["Symptom", "Cause", "How to tell", "Fix"]
    assert {*re.findall(r"[Ss]ee\s+`([a-z-]+)`", page), *relations.suppresses} <= set(playbooks.codes())
    assert relations.commands and relations.seen_as


def test_a_check_may_raise_only_the_codes_that_it_names(monkeypatch):
    def stray(context):
        yield Diagnostic(code="port-down", severity="error", places=(), message="", fix=())

    monkeypatch.setattr(registry, "checks", lambda _: [registry.Check(stray, Context, ("no-cable",), (), (), ())])
    with pytest.raises(ValueError, match="stray raises port-down"):
        judge(ClusterQuestion(Context(Run(facts.snapshot("pair")))))


def test_the_table_of_symptoms_is_current():
    assert symptoms.PAGE.read_text() == symptoms.page(), "run `python -m tests.checks.catalogue.symptoms`"

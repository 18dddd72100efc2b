import pytest

from tests.checks.catalogue.cases import CASES

MARKS = {"error": "", "warning": "?", "info": "."}


def label(finding):
    return f"{finding.code}{MARKS[finding.severity]} {''.join(sorted(host[-1] for host in finding.hosts))}".strip()


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_fault_is_found_and_its_near_miss_is_not(case):
    wanted, _, words = case.expected.partition(": ")
    fixes = {label(finding): finding.fix for finding in case.fires()}
    assert wanted in list(fixes)
    assert fixes[wanted] and words in fixes[wanted]

    is_note = wanted.split()[0].endswith(".")
    alike = [finding for finding in case.near_miss() if finding.code == case.code and words in finding.fix]
    assert [label(finding) for finding in alike if finding.severity != "info" or is_note] == []

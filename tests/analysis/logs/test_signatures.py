"""Every signature's own examples, and what adding an entry does."""

import json
import shutil
import subprocess
import sys

import pytest

from inspector.analysis.logs import signatures, sources
from inspector.analysis.logs.scan import scan
from inspector.checks import playbooks
from inspector.errors import InputError
from tests.support.constructed_logs import healthy, lines_of, report
from tests.support.judging import judge_logs

SIGNATURES = list(signatures.by_id().values())
FILLER = "." * 999 + "\n"
SIZES = {"small": "", "large": FILLER * (sources.READ_WHOLE // len(FILLER) + 1)}
each_signature = pytest.mark.parametrize("signature", SIGNATURES, ids=lambda signature: signature.id)


def as_logged(example, program):
    return f"host-1:501:9 [0] {example}" if program == signatures.NCCL else example


def job_with(line, filler, folder):
    path = folder / "job.log"
    path.write_text("\n".join([*lines_of(healthy()), filler, line, "the end"]))
    return scan([path])


def ids_in(job):
    return {signature.id for process in job.processes for signature, _ in process.log.signed_lines}


@pytest.mark.parametrize("size", SIZES)
@each_signature
def test_the_examples_match_and_the_near_misses_do_not(signature, size, tmp_path):
    assert signature.matches and signature.near_misses
    for example in signature.matches:
        job = job_with(as_logged(example, signature.program), SIZES[size], tmp_path)
        assert signature.id in ids_in(job), example
        diagnosis = judge_logs(job)
        if signature.code:
            raised = [(finding.code, finding.severity) for finding in diagnosis.findings]
            assert (signature.code, signature.severity) in raised, example
        if signature.role == "harmless":
            assert (diagnosis.verdict, diagnosis.findings) == ("ready", []), example
    for example in signature.near_misses:
        assert signature.id not in ids_in(job_with(as_logged(example, signature.program), SIZES[size], tmp_path))


@each_signature
def test_every_wording_has_an_example_and_every_code_a_playbook(signature):
    for wording in signature.also:
        assert any(wording.search(example) for example in signature.matches), wording
    assert not signature.code or signature.code in playbooks.codes()


@pytest.mark.parametrize("signature", signatures.of_other_programs(), ids=lambda signature: signature.id)
def test_another_programs_line_is_found_when_glued_to_one_of_nccls(signature, tmp_path):
    for example in signature.matches:
        line = f"host-1:501:9 [0] NCCL INFO Trees [0] -1/-1/-1->1->0 {example}"
        assert signature.id in ids_in(job_with(line, SIZES["large"], tmp_path)), example


def test_the_first_of_two_causes_can_yield_to_the_second():
    first, second = healthy()
    result = report(first.warn("Cuda failure 1 'invalid argument'"), second.warn("Cuda failure 2 'out of memory'"))
    assert [finding.message for finding in result.findings] == [signatures.by_id()["gpu-memory"].message]


ENTRY = {
    "id": "new",
    "program": "nccl",
    "contains": "doorbell page",
    "role": "cause",
    "code": "step-failed",
    "message": "The doorbell page is gone.",
    "fix": "Reload the driver.",
    "matches": [],
    "near_misses": [],
}
# In a process of its own, because what is derived from the signatures is cached.
WITH_FOLDER = """
import json, pathlib, sys
from inspector.analysis.logs import signatures
signatures.FOLDER = pathlib.Path(sys.argv[1])
from inspector.analysis.logs import scan
from inspector.facts.run import LiveRun, RankRun, Run
from tests.support import facts
from tests.support.judging import judge_cluster, judge_logs
logs = [pathlib.Path(name) for name in sys.argv[2:]]
messages = [[finding.message for finding in judge_logs(scan.scan([log])).findings] for log in logs]
ranks = [RankRun(0, "host-0", 0, {"init": "failed"}, log=logs[0].read_text().splitlines())]
live = judge_cluster(Run(facts.snapshot("pair"), LiveRun(ranks))).findings[0].message
print(json.dumps([messages, live]))
"""


@pytest.mark.parametrize(
    ("program", "line"),
    [
        ("nccl", "NCCL WARN Cuda failure while mapping the doorbell page"),
        ("nccl", "NCCL INFO NET/IB : lost the doorbell page"),
        ("trainer", "[rank1]: RuntimeError: NCCL error: lost the doorbell page"),
        ("trainer", "lost the doorbell page"),
    ],
)
def test_one_new_entry_is_enough_to_report_a_new_cause(program, line, tmp_path):
    folder = shutil.copytree(signatures.FOLDER, tmp_path / "signatures")
    (folder / "zzz.yaml").write_text(json.dumps([ENTRY | {"program": program}]))
    for size, filler in SIZES.items():
        (tmp_path / size).write_text("\n".join([*lines_of(healthy()), filler, as_logged(line, program)]))
    command = [sys.executable, "-c", WITH_FOLDER, folder, *(tmp_path / size for size in SIZES)]
    messages, live = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert messages == [[ENTRY["message"]]] * len(SIZES)
    assert live == (ENTRY["message"] if program == "nccl" else "init failed.")


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ([ENTRY | {"contains": [], "pattern": "door"}], "`contains` is needed"),
        ([ENTRY | {"fix": ""}], "a cause needs"),
        ([ENTRY | {"role": "fault"}], "role"),
        ([ENTRY | {"patern": "door"}], "unknown field `patern`"),
        ([ENTRY | {"program": "trainer", "level": "WARN"}], "only NCCL's lines"),
        ([ENTRY | {"yields_to": ["old"]}], "new refers to old"),
        ([ENTRY, ENTRY], "the id new is taken"),
    ],
)
def test_an_entry_that_could_not_work_is_refused(entries, words, tmp_path, monkeypatch):
    (tmp_path / "new.yaml").write_text(json.dumps(entries))
    monkeypatch.setattr(signatures, "FOLDER", tmp_path)
    with pytest.raises(InputError, match=words):
        signatures.by_id.__wrapped__()

"""bash is the reference: on random scripts, the reader says what bash does, or says that it does not know."""

import subprocess

import pytest

from inspector.inputs.shell.interpreter import invocations
from inspector.inputs.shell.syntax import Script
from inspector.inputs.shell.trace import Invocation, Trace
from inspector.inputs.shell.unknowns import is_known
from tests.support.scripts import SHOW, TEXTS, Writer

BATCHES = [0, 1, *(pytest.param(batch, marks=pytest.mark.slow) for batch in range(2, 40))]
SEEDS_A_BATCH = 50


def by_bash(text, folder, choices=0):
    command = ["bash", "--norc", "-f", "-c", f"CHOICES={choices}{SHOW}{text}"]
    output = subprocess.run(command, capture_output=True, text=True, cwd=folder, env={"PATH": "/usr/bin:/bin"}).stdout
    shown = []
    for record in output.split("\0")[:-1]:
        *words, variables = record.split("\1")
        shown.append((words, dict(pair.split("=", 1) for pair in variables.split("\2")[:-1])))
    return shown


def by_reader(text):
    started = invocations(Script(text, "x.sh"), Invocation(()), Trace())
    return [
        (list(invocation.words[1:]) or [""], {name: invocation.env[name] for name in TEXTS if name in invocation.env})
        for invocation in started
        if invocation.words[0] == "show"
    ]


def seeds(batch):
    return range(batch * SEEDS_A_BATCH, (batch + 1) * SEEDS_A_BATCH)


@pytest.mark.parametrize("batch", BATCHES)
def test_each_program_gets_the_words_and_variables_that_bash_gives_it(batch, tmp_path):
    for seed in seeds(batch):
        text = Writer(seed).script()
        assert by_reader(text) == by_bash(text, tmp_path), f"seed {seed}:\n{text}"


@pytest.mark.parametrize("batch", BATCHES)
def test_what_is_known_after_undecided_tests_holds_however_they_come_out(batch, tmp_path):
    known = 0
    for seed in seeds(batch):
        text = Writer(seed, undecided=True).script()
        ((words, variables),) = by_reader(text)
        known += sum(map(is_known, words))
        for choices in range(8):
            ((real_words, real_variables),) = by_bash(text, tmp_path, choices)
            for word, real in zip(words, real_words, strict=True):
                assert not is_known(word) or word == real, f"seed {seed}:\n{text}"
            for name in variables.keys() | real_variables.keys():
                assert not is_known(variables.get(name, "")) or variables.get(name) == real_variables.get(name), seed
    assert known > 2 * SEEDS_A_BATCH

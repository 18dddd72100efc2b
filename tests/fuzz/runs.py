"""Saved runs that still decode, but that no cluster would give."""

import json
from functools import cache
from importlib.resources import files

import msgspec

from inspector.facts import store
from inspector.facts.run import STEPS, LiveRun, RankRun, Run
from inspector.inputs.job import Job
from inspector.model.parallelism import reading
from tests.fuzz.mutation import Typed
from tests.support import facts
from tests.support.constructed_benchmarks import SIZES, measured
from tests.support.constructed_logs import healthy
from tests.support.measurements import sound

FOR_ANY = [
    "cluster {run} -v --html {folder}/page.html",
    "cluster {run} --markdown --junit {folder}/junit.xml --since {folder}/good.json",
    "cluster {folder}/good.json --json --since {run}",
    "cluster {run} --json --redact --save {folder}/redacted.json",
    "env {run} --engine vllm",
    "verify {run} --require 2.30",
    "links {run}",
    "links {run} --netplan",
    "plan {run} --engine sglang --tp 2",
    "logs {folder}/job.log --cluster {run}",
]


@cache
def snapshot():
    return facts.snapshot("switch4", traced=True)


def demo():
    return store.load(files("inspector") / "demo.json.gz"), []


def links():
    return Run(sound("switch4")), ["links {run} -v --html {folder}/page.html"] * 4


def bench():
    steps = dict.fromkeys(STEPS, "ok")
    ranks = [RankRun(process.rank, process.host, 0, steps, {}, process.lines) for process in healthy(4)]
    run = Run(snapshot(), LiveRun(ranks), bench=measured(4, rounds=12, sizes=SIZES[::2]))
    return run, ["bench {run} --message 1M --html {folder}/page.html", "bench {run} --compare {folder}/good.json"] * 4


def job():
    launch = reading.read(Job(("vllm serve M -tp 2 -pp 2 -n 4",)))
    return Run(snapshot(), launch=launch), ["plan {run}", "plan {run} --tp 4"] * 3


@cache
def encoded(source):
    run, lines = source()
    return json.loads(msgspec.json.encode(run)), lines


@cache
def run_type():
    return msgspec.inspect.type_info(Run)


def write_damaged(dice, path):
    """Gives the command lines to try. The undamaged run is `good.json` beside it."""
    good, lines = encoded(dice.choice([demo, links, bench, job]))
    run, damage = good, Typed(dice, good)
    for _ in range(dice.choice([1, 2, 4, 8])):
        try:
            msgspec.convert(changed := damage.changed(run_type(), run), Run)
            run = changed
        except msgspec.ValidationError:
            continue  # it would be refused, and the other changes would go untried
    for file, content in ((path, run), (path.with_name("good.json"), good)):
        envelope = {"kind": store.KIND, "format": store.FORMAT, "written_by": "", "run": content}
        file.write_text(json.dumps(envelope))
    return [*FOR_ANY, *lines]

"""What the real NCCL did on each seed: as generated, with the product's block, and with other people's blocks."""

import json
from itertools import product
from pathlib import Path

from inspector.checks.context import Context
from inspector.facts.run import OPERATIONS, Run
from inspector.report.environment import as_data
from tests.lab import Lab, fabrics, load, truth
from tests.lab.job import Job
from tests.support import facts

FILE = Path(__file__).with_name("recorded.jsonl")
SEEDS = range(320)
LETTERS = {"connects": "c", "fails": "f", "doubt": "f", "tcp": "t", "depends": "d"}  # a doubtful path carries nothing


def letters(operations):
    """One letter for each operation, in the report's order."""
    return "".join(LETTERS[operations[name]] for name in OPERATIONS)


def read():
    return {record["seed"]: record for record in map(json.loads, FILE.read_text().splitlines())}


def write(records):
    FILE.write_text("".join(json.dumps(records[seed], separators=(",", ":")) + "\n" for seed in sorted(records)))


def case(seed, traced=True):
    return Context(Run(facts.snapshot(fabrics.generate(seed), traced=traced)))


def with_settings(scenario, order, settings):
    """The scenario with `settings(host, present)` as each host's whole environment."""
    hosts = {
        name: host | {"env": settings(name, scenario["env"] | host.get("env", {}))}
        for name, host in scenario["hosts"].items()
    }
    return scenario | {"env": {}, "hosts": hosts, "ranks": order}


def with_block(scenario, block):
    def settings(host, present):
        kept = {name: value for name, value in present.items() if name not in block["unset"]}
        return kept | block["common"] | block["hosts"][host]

    return with_settings(scenario, block["order"], settings)


def rivals(scenario):
    """Blocks made without the model: the switches that recipes use, in every combination that can matter."""
    hosts = load(scenario).hosts
    addresses = [address for host in hosts for device in host.devices for address in device.addresses]
    base = {"NCCL_ALGO": "Ring"} | ({"NCCL_IB_ADDR_FAMILY": "AF_INET6"} if ":" in "".join(addresses) else {})
    routing = [{}]
    if scenario["nccl"] != "2.28.9" and addresses:
        lengths = {"24", *(address.partition("/")[2] for address in addresses if "." in address)}
        routing = [{"NCCL_IB_SUBNET_AWARE_ROUTING": "1", "NCCL_IB_SUBNET_PREFIX_LEN": n} for n in sorted(lengths)]
    devices = [{}, {"NCCL_IB_HCA": "rocep"}, {"NCCL_IB_HCA": "roceP"}]
    for route, merge, chosen in product(routing, "10", devices):
        env = base | route | chosen | {"NCCL_IB_MERGE_NICS": merge}
        yield with_settings(scenario, [host.name for host in hosts], lambda host, present, env=env: env)


def carries_a_ring(scenario):
    with Lab(scenario, sshd=False) as lab, Job(lab) as job:
        return job.run("init", "allreduce:4") == "ok" and not job.doubts() and job.networks() == {"IB"}


def observe(seed):
    observed = truth.observe(fabrics.generate(seed))
    overrides = [" ".join(f"{old}>{new}" for old, new in rank["overrides"]) for rank in observed["ranks"]]
    return {"seed": seed, "operations": letters(observed["operations"]), "overrides": overrides}


def complete(record):
    """Adds the runs that the product's present block calls for, and keeps those that still apply."""
    scenario, block = fabrics.generate(record["seed"]), as_data(case(record["seed"]).block)
    if record.get("block") != block:
        result = truth.observe(with_block(scenario, block))
        record = record | {"block": block, "with_block": letters(result["operations"])}
    if record["with_block"][0] != "c" and "rivals" not in record:
        tried = [carries_a_ring(rival) for rival in rivals(scenario)]
        record = record | {"rivals": {"tried": len(tried), "connected": sum(tried)}}
    return record

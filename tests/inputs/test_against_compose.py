"""Compose's own `config` is the reference: on random projects, a service gets the variables that it says."""

import json
import random

import pytest

from inspector.inputs.job import Job
from inspector.model.parallelism import reading
from tests.support import compose
from tests.support.plans import write

NAMES = ["NCCL_ALGO", "NCCL_IB_HCA", "NCCL_PROTO", "NCCL_IB_TC"]


def project(dice):
    def plain():
        return dice.choice(["Ring", "=mlx5_0:1,mlx5_1", "^a", "3", "a-b"])

    def value():
        name = dice.choice(["SET", "EMPTY", "ABSENT", *NAMES])
        forms = [plain(), "${SET}", "$SET/x", f"${{{name}:-{plain()}}}", f"${{{name}-x}}", f"${{{name}:+y}}"]
        return dice.choice([*forms, f"${{{name}:-${{SET}}}}", "${SET:?needed}"])

    def env_file(make):
        lines = ["{}={}", "export {}={}", '{}="{}"', "{}={} # a note"]
        return "".join(dice.choice(lines).format(name, make()) + "\n" for name in dice.sample(NAMES, 2))

    def environment():
        names = dice.sample(NAMES, dice.randint(1, 3))
        if dice.random() < 0.5:
            return {name: dice.choice([None, value(), value()]) for name in names}
        return [dice.choice([name, f"{name}={value()}", f"{name}={value()}"]) for name in names]

    service = {"image": "i", "command": "vllm serve M -tp ${TP:-2}", "environment": environment()}
    if dice.random() < 0.5:
        service["env_file"] = dice.choice(["a.env", ["a.env", "b.env"]])
    services = {"llm": service}
    files = {".env": f"SET={plain()}\nEMPTY=\n{env_file(plain)}", "a.env": env_file(value), "b.env": env_file(plain)}
    if dice.random() < 0.3:
        service["extends"] = {"file": "base.yaml", "service": "base"}
        files["base.yaml"] = json.dumps({"services": {"base": {"environment": environment()}}})
    if dice.random() < 0.3:
        files["compose.override.yaml"] = json.dumps({"services": {"llm": {"environment": environment()}}})
    return files | {"compose.yaml": json.dumps({"services": services})}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(300))
def test_a_service_gets_what_compose_gives_it(seed, tmp_path):
    write(project(random.Random(seed)), tmp_path)
    expected = {name: value for name, value in compose.service(tmp_path)["environment"].items() if value is not None}
    assert reading.read(Job(recipe=str(tmp_path / "compose.yaml"))).env == expected

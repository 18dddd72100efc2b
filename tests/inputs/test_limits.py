"""Small files that would take gigabytes or hours are refused, with the limit in the message."""

import pytest

from inspector.errors import InputError
from inspector.inputs import document
from tests.inputs.test_variants import FORMATS

BIG = "x" * 100_000
MERGES = "x-0: &a0 {a: 1}\n" + "".join(f"x-{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(9))
CASES = {
    "values": ("hosts", "hosts: [" + "a," * 6000 + "]", "over 5000 values"),
    "merge keys": ("hosts", MERGES, "5000 values once aliases"),
    "a merge of itself": ("hosts", "x-a: &a {<<: *a}", "refer to itself"),
    "aliases of a long value": ("hosts", f"x-a: &a {BIG}\nx-b: [{'*a, ' * 200}]", "16 MiB once aliases"),
    "nesting": ("compose", "a: " + "[" * 40 + "]" * 40, "more than 32 deep"),
    "a variable": ("hosts", f"hosts: a\nenv: {{A: {BIG * 2}}}", "128 KiB"),
    "a command's length": ("hosts", f"hosts: a\njob: {BIG * 2}", "128 KiB"),
    "a command's words": ("hosts", "hosts: a\njob: " + "a " * 10_001, "10000 words"),
    "hosts": ("host file", "".join(f"n{n}\n" for n in range(5000)), ":4097: more than 4096 hosts"),
    "jump hosts": ("hosts", f"hosts: a\nssh: {{jump: [{'b, ' * 17}]}}", "more than 16 jump hosts"),
    "lines": ("dotenv", "A=1\n" * 20_001, "20000 lines"),
    "growth in all": ("dotenv", f"A={BIG}\n" + "B=$A\n" * 100, "8 MiB in all"),
    "nested defaults": ("dotenv", "A=" + "${B:-" * 9 + "}" * 9, "more than 8 deep"),
    "extends": ("compose", "services: {job: {extends: job}}", "more than 64 files and services"),
    "include": ("compose", "include: [c.yaml, c.yaml]", "more than 64 files and services"),
    "env files": ("compose", f"services: {{job: {{image: i, env_file: [{'big.env, ' * 70}]}}}}", "more than 64 files"),
    "Compose's variables": ("compose", f"services: {{job: {{image: {'$A' * 1000}}}}}", "8 MiB in all"),
    "sparkrun's": ("sparkrun", "name: s\nhosts: a\nenv_file: .env\nenv: {B: '${A}${A}'}", "128 KiB"),
    "placeholders": ("recipe", f"model: {BIG}\ncommand: x{'{model}' * 10_000}", "8 MiB in all"),
    "a launch's variables": ("recipe", "command: A=xx" + " A=$A$A" * 40 + " vllm serve", "128 KiB"),
    "a recipe's include": ("recipe", "include: r", "more than 8 deep"),
    "wrappers": ("recipe", "command: " + "docker run i " * 10 + "vllm serve", "more than 8 deep"),
    "--env-file": ("recipe", "command: docker run " + "--env-file a " * 65 + "i", "more than 64 --env-file"),
    "JSON's nesting": ("config.json", "[" * 100_000, "nested too deep"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_limit(tmp_path, monkeypatch, case):
    monkeypatch.setattr(document, "MAX_VALUES", 5000)
    name, text, cause = CASES[case]
    file, read, *_ = FORMATS[name]
    for other, content in {".env": f"A={BIG}", "big.env": "A=1", file: text}.items():
        (tmp_path / other).write_text(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / file)


@pytest.mark.parametrize("name", FORMATS)
def test_the_size_of_a_file(tmp_path, name):
    file, read, *_ = FORMATS[name]
    with (tmp_path / file).open("wb") as sparse:
        sparse.truncate(1 << 30)
    with pytest.raises(InputError, match=f"limit of {16 if name == 'config.json' else 2} MiB"):
        read(tmp_path / file)

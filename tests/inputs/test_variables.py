import pytest

from inspector.errors import InputError
from inspector.inputs import from_names, parse_overrides
from inspector.inputs.inventory import Variable

WITH_FILE = "hosts: a\nenv_file: .env\n"


def values(host):
    return {name: variable.value for name, variable in host.env.items()}


def test_precedence_and_origins(read):
    text = "env_file: .env\nenv: {A: top, B: top, C: top}\nhosts:\n- name: a\n  env: [A=host, B==host]"
    [host] = read(text, "A=flag", dotenv="A=file\nB=file\nC=file\n\n# note\n\nD=file\n")
    assert host.env == {
        "A": Variable("flag", "--env"),
        "B": Variable("=host", "hosts.yaml:5"),
        "C": Variable("top", "hosts.yaml:2"),
        "D": Variable("file", ".env:7"),
    }


@pytest.mark.parametrize("value", ["on", "010", "1.10", "node:22", "=mlx5_0", "^lo,docker", "null", "~", "1e3", "$X"])
def test_yaml_retypes_nothing(read, value):
    assert values(read(f"hosts: a\nenv:\n  A: {value}")[0]) == {"A": value}


def test_dotenv(read):
    dotenv = """\
set -a
export HCA="=mlx5_0,mlx5_1"  # both
PLAIN = a b # note
EMPTY=
ROOT=/old
ROOT=/opt
export ROOT
LIB=${ROOT}/lib:$ROOT/lib64
KEPT='$ROOT'
PRICE=\\$ROOT
LEVEL=${UNSET:-INFO}
"""
    assert values(read(WITH_FILE, dotenv=dotenv)[0]) == {
        "HCA": "=mlx5_0,mlx5_1",
        "PLAIN": "a b",
        "EMPTY": "",
        "ROOT": "/opt",
        "LIB": "/opt/lib:/opt/lib64",
        "KEPT": "$ROOT",
        "PRICE": "$ROOT",
        "LEVEL": "INFO",
    }


@pytest.mark.parametrize(
    "line",
    ["PATH=hush:$PATH", "NCCL_A=$(hush)", "IB_IF=`hush`", 'A="hush', "hush", "A: hush", "export A=hush B=2", "A=hush;"],
)
def test_what_is_unclear_in_dotenv_is_refused_without_showing_it(refusal, line):
    message = refusal(WITH_FILE, dotenv=f"OK=1\n\n{line}\n")
    assert ".env:3: " in message and "hush" not in message


def test_the_dotenv_of_spark_vllm_docker(read):
    (host,) = read(WITH_FILE, dotenv="CONTAINER_NAME=vllm\nCONTAINER_NCCL_ALGO=Ring\n")
    assert host.env["NCCL_ALGO"] == Variable("Ring", ".env:2") and "NAME" not in host.env


def test_dotenv_limits(refusal):
    assert "no such file" in refusal(WITH_FILE)
    assert "limit" in refusal(WITH_FILE, dotenv="A=x\n" + "A=$A$A\n" * 60)
    assert "more than" in refusal(WITH_FILE, dotenv="".join(f"A{n}=1\n" for n in range(2001)))


@pytest.mark.parametrize(
    "env", ["{A: mlx5_0,mlx5_1}", "{A:hush}", "{A=hush}", "{A: [hush]}", "[A]", "[A=1, A=hush]", "[A='hush']", "A=hush"]
)
def test_what_is_unclear_in_env_is_refused_without_showing_it(refusal, env):
    message = refusal(f"hosts: a\nenv: {env}")
    assert "hosts.yaml:2: " in message and "hush" not in message


def test_overrides():
    assert values(from_names("a", ["A=1", "A==x", "B="])[0]) == {"A": "=x", "B": ""}
    for item in ("A", "=1", "A B=1", "1A=1"):
        with pytest.raises(InputError, match="--env: expected NAME=VALUE"):
            parse_overrides([item])


def test_a_value_from_the_shell_matters_only_if_it_reaches_nccl(read, refusal):
    (host,) = read(WITH_FILE, dotenv="HF_CACHE=${HOME}/x\nNCCL_ALGO=Ring\n")
    assert {name: variable.value for name, variable in host.env.items()} == {"NCCL_ALGO": "Ring"}
    assert ".env:2: NCCL_TOPO_FILE" in refusal(WITH_FILE, dotenv="DIR=${HOME}/x\nNCCL_TOPO_FILE=${DIR}/t.xml\n")


def test_spark_vllm_dockers_interfaces_are_settings(read):
    (host,) = read(WITH_FILE, dotenv="ETH_IF=eth0\nIB_IF=mlx5_0,mlx5_1\nGLOO_SOCKET_IFNAME=eth1\n")
    names = ("NCCL_SOCKET_IFNAME", "NCCL_IB_HCA", "GLOO_SOCKET_IFNAME")
    assert [host.env[name].value for name in names] == ["eth0", "mlx5_0,mlx5_1", "eth1"]

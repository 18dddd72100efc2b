"""Host files, sparkrun clusters, Slurm's node list and --exclude."""

import pytest

from inspector import inputs
from inspector.commands.source import Source
from inspector.errors import InputError
from tests.support.command import saved

SPARKRUN = """name: lab
hosts: [192.0.2.1, 192.0.2.2]
description: ''
user: admin
topology: ring
env: {NCCL_IB_HCA: '${HCA}', EMPTY: ''}
env_file: cluster.env
"""


def load(folder, text, name="hostfile", encoding="utf-8"):
    (folder / name).write_text(text, encoding=encoding, newline="")
    return inputs.load(folder / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "b slots=8 max_slots=8\na slots = 8  # the head: no\n",
        "# MPICH\r\n\r\nb:8\r\na:8:ifhn=eth0\r\n",
        "b\nb\na\na",
        "b, a",
    ],
)
def test_a_host_file_keeps_its_order(tmp_path, text, encoding):
    assert [(host.name, host.ssh.port) for host in load(tmp_path, text, encoding=encoding)] == [
        ("b", None),
        ("a", None),
    ]


def test_a_host_file_can_give_a_user_and_a_port(tmp_path):
    (host,) = load(tmp_path, "a slots=1 username=admin port=2222\n")
    assert (host.ssh.user, host.ssh.port) == ("admin", 2222)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a\nb:2222\n", ":2: in a host file"),
        ("a 8\n", ":1: expected one host"),
        ("A=b\n", "expected one host"),
        ("# a\n", "no hosts"),
    ],
)
def test_what_is_ambiguous_in_a_host_file_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, text)


def test_a_sparkrun_cluster(tmp_path):
    (tmp_path / "cluster.env").write_text("HCA=mlx5_0\nNCCL_ALGO=Tree\n")
    first, second = load(tmp_path, SPARKRUN, "lab.yaml")
    assert (first.address, second.ssh.user) == ("192.0.2.1", "admin")
    of_ring = {"NCCL_NET_PLUGIN": "none", "NCCL_IB_SUBNET_AWARE_ROUTING": "1", "NCCL_IB_MERGE_NICS": "0"}
    values = {name: variable.value for name, variable in first.env.items()}
    assert values == {"NCCL_IB_HCA": "mlx5_0", "EMPTY": ""} | of_ring
    with pytest.raises(InputError, match="refers to OTHER"):
        load(tmp_path, SPARKRUN.replace("${HCA}", "${OTHER}"), "lab.yaml")


def test_a_name_does_not_make_our_own_keys_pass_unread(tmp_path):
    with pytest.raises(InputError, match="unknown key"):
        load(tmp_path, "name: x\nhosts: [a]\ncontainer: {image: i}\n", "hosts.yaml")


def test_slurm_is_used_only_inside_an_allocation_and_only_once(tmp_path, monkeypatch):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    with pytest.raises(InputError, match="not inside a Slurm allocation"):
        load(tmp_path, "slurm: yes\n", "hosts.yaml")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_JOB_NODELIST", "gpu[09-10,3],r[1-2]n1")
    hosts = Source(None, None, None, "gpu3,other").open()
    assert [host.name for host in hosts if host.slurm] == ["gpu09", "gpu10", "r1n1", "r2n1"]
    assert not Source(None, "a", None).open()[0].slurm
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "8")
    with pytest.raises(InputError, match="Run it once"):
        Source(None, None, None).open()


def test_exclude_works_on_a_saved_run_and_refuses_a_slip(tmp_path):
    path = saved(tmp_path, "switch4")
    assert [host.name for host in Source(path, None, None, "host-[1-2]").open().snapshot.hosts] == ["host-0", "host-3"]
    for text, cause in (("host1", "did you mean host-1"), ("host-[0-3]", "leaves no host"), ("h[2-1]", "bad range")):
        with pytest.raises(InputError, match=cause):
            Source(path, None, None, text).open()

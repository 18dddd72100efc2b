"""`inspect cluster` over SSH, against the real NCCL."""

import json

import pytest

from inspector.facts.run import OPERATIONS
from tests.lab import Lab, library, load
from tests.lab.job import Job
from tests.support.command import eventually, found, in_lab, leftovers, only

pytestmark = pytest.mark.lab
HOSTS = [f"host-{number}" for number in range(4)]


def test_old_library_on_a_ring_is_named_with_the_timeout_lines():
    with Lab(load("ring4-sar-ring", {"nccl": "2.28.9"})) as lab:
        status, report = in_lab(lab, "cluster")
        assert eventually(lambda: not leftovers(lab), 5)
    assert (status, found(report)) == (1, {"subnet-routing-unsupported": HOSTS})
    finding = only(report, "subnet-routing-unsupported")
    assert finding["basis"] == "observed"
    assert any("ibv_modify_qp failed with 110" in line for line in finding["evidence"])
    assert any("rocep1s0f0 tried host-" in line for line in finding["evidence"])
    assert {rank["steps"]["init"] for rank in report["ranks"]} == {"ok"}
    assert "failed" in {rank["steps"]["all_reduce"] for rank in report["ranks"]}
    assert report["differences"] == []


def test_routing_off_on_one_host_names_that_host_alone():
    with Lab("ring4-sar-ring-one-host-off") as lab:
        status, report = in_lab(lab, "cluster")
    assert (status, found(report)) == (1, {"subnet-routing-off": ["host-2"]})
    assert only(report, "subnet-routing-off")["ranks"] == [2]
    assert only(report, "subnet-routing-off")["basis"] == "observed"


@pytest.mark.parametrize("version", ["2.30.7", "2.32.7"])
def test_a_ring_with_the_right_settings_is_ready_and_replays(version):
    with Lab(load("ring4-sar-ring", {"nccl": version})) as lab:
        live = lab.inspect("cluster", lab.hosts_yaml, "--save", "run.json")
        replayed = lab.inspect("cluster", "run.json")
        report = json.loads(lab.inspect("cluster", "run.json", "--json").stdout)
    assert (live.returncode, replayed.returncode, live.stdout) == (0, 0, replayed.stdout)
    assert live.stdout.startswith("READY") and "Running all_reduce" in live.stderr
    assert report["topology"]["kind"] == "ring" and report["routing"]["required"]
    assert all(link["measured"] for link in report["topology"]["links"])
    for rank in report["ranks"]:
        assert (rank["nccl_version"], rank["nccl_path"]) == (version, str(library(version)))
        assert (rank["network"], rank["bootstrap"]) == ("IB", "enP7s7")
        assert rank["overrides"] == [[4, 0], [4, 1], [5, 2], [5, 3]]
        assert rank["fused"] == {"4": "rocep1s0f0+rocep1s0f1", "5": "roceP2p1s0f0+roceP2p1s0f1"}
        assert rank["steps"] == dict.fromkeys(["init", *OPERATIONS], "ok") | {"all_to_all": "skipped"}


@pytest.mark.parametrize(
    ("scenario", "version", "kind", "required"),
    [
        ("pair", "2.28.9", "pair", False),
        ("ring3-sar", "2.30.7", "mesh", True),
        ("switch4", "2.32.7", "switched", False),
    ],
)
def test_other_fabrics_pass(scenario, version, kind, required):
    with Lab(load(scenario, {"nccl": version})) as lab:
        status, report = in_lab(lab, "cluster")
    assert (status, report["findings"]) == (0, [])
    assert (report["topology"]["kind"], report["routing"]["required"]) == (kind, required)
    assert {result for rank in report["ranks"] for result in rank["steps"].values()} == {"ok"}


@pytest.mark.parametrize(
    ("scenario", "code", "evidence"),
    [
        ("ring4-sar", "no-cable", "to which it has no cable"),
        ("ring4-sar-ring-misordered", "rank-order", "to which it has no cable"),
        ("ring4-sar-ring-cumem0", "eager-connect", "to which it has no cable"),
        ("ring4-like-merge0", "nic-fusion", "its cable leads to"),
        ("switch4-gid-gap-pinned", "gid-index", "(empty)"),
        ("pair-lopsided", "port-unaddressed", "failed with 22"),
        ("ring4-sar-ring-hca-typo", "hca-selection", "Using network Socket"),
        ("ring4-sar-ring-mixed-new", "nccl-version-mismatch", "rank "),  # which line comes first is a race
        ("ring4-sar-ring-cable-out", "port-down", "failed with 110"),
    ],
)
def test_a_predicted_failure_still_gets_its_run(scenario, code, evidence):
    with Lab(scenario) as lab:
        status, report = in_lab(lab, "cluster")
    assert (status, list(found(report))) == (1, [code])
    assert only(report, code)["basis"] == "observed"
    assert any(evidence in line for line in only(report, code)["evidence"])


def test_all_to_all_is_run_on_a_ring_when_asked_for():
    with Lab("ring4-sar-ring") as lab:
        status, report = in_lab(lab, "cluster", "--operations", "all-to-all")
    assert (status, list(found(report)), only(report, "no-cable")["basis"]) == (1, ["no-cable"], "observed")
    assert {rank["steps"]["send_recv_neighbours"] for rank in report["ranks"]} == {"ok"}


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_wrong_value_is_caught_and_the_later_steps_still_run(operation):
    with Lab(load("pair", {"hosts": {"host-1": {"env": {"DOUBLE_CORRUPT": operation}}}})) as lab:
        status, report = in_lab(lab, "cluster")
    assert (status, found(report)) == (1, {"wrong-result": ["host-1"]})
    assert set(report["ranks"][0]["steps"].values()) == {"ok"}
    steps = report["ranks"][1]["steps"]
    assert steps[operation] == "wrong-result" and set(steps.values()) == {"ok", "wrong-result"}


def test_an_operation_that_never_ends_contradicts_the_prediction():
    with Lab(load("pair", {"hosts": {"host-1": {"env": {"DOUBLE_STALL": "broadcast"}}}})) as lab:
        status, report = in_lab(lab, "cluster", "--timeout", "8")
        assert eventually(lambda: not leftovers(lab), 5)
    assert (status, found(report)) == (1, {"step-timeout": ["host-0", "host-1"]})  # rank 0 waits at the next size
    assert report["operations"]["broadcast"] == "connects" and "broadcast" in report["differences"][0]


def test_a_fault_that_the_facts_cannot_show_is_found_by_the_run():
    listen_error = {"commands": ["ip link set enp1s0f1np1 arp off"]}
    with Lab(load("pair", {"hosts": {"host-1": listen_error}})) as lab:
        predicted, _ = in_lab(lab, "cluster", "--no-run")
        status, report = in_lab(lab, "cluster")
    assert (predicted, status, list(found(report))) == (0, 1, ["queue-pair-timeout"])
    assert report["differences"]


def test_tracing_settles_what_link_local_addresses_cannot():
    addresses = {
        f"host-{host}": {
            "addresses": {
                name: f"169.254.{host + 1}.{index + 1}/16"
                for index, name in enumerate(("rocep1s0f0", "rocep1s0f1", "roceP2p1s0f0", "roceP2p1s0f1"))
            }
        }
        for host in range(2)
    }
    with Lab(load("pair-two-cables", {"hosts": addresses})) as lab:
        unsure, guess = in_lab(lab, "cluster", "--no-run")
        status, report = in_lab(lab, "cluster")
    assert (unsure, set(guess["operations"].values())) == (3, {"depends"})
    assert (status, set(report["operations"].values()), len(report["topology"]["links"])) == (0, {"connects"}, 2)


def test_swapped_cables_are_named():
    links = [["host-0:0", "host-1:0"], ["host-1:1", "host-2:1"], ["host-2:0", "host-3:1"], ["host-3:0", "host-0:1"]]
    with Lab(load("ring4-sar-ring", {"links": links})) as lab:
        status, report = in_lab(lab, "cluster")
    assert (status, found(report)) == (1, {"cable-mismatch": ["host-1"]})
    swap = only(report, "cable-mismatch")["fix"].splitlines()[0]
    assert swap == "Swap the two cables at host-1: those in enp1s0f0np0 and enp1s0f1np1."


@pytest.mark.parametrize("state", [{"gpu_busy": True}, {"memory_available_mib": 3000}])
def test_a_busy_host_is_only_read_unless_forced(state):
    with Lab(load("pair", {"hosts": {"host-1": state}})) as lab:
        status, report = in_lab(lab, "cluster")
        forced, _ = in_lab(lab, "cluster", "--force")
    assert (status, forced, found(report, "warning")) == (3, 0, {"gpu-busy": ["host-1"]})
    assert {result for rank in report["ranks"] for result in rank["steps"].values()} == {"skipped"}


@pytest.mark.parametrize(("missing", "reason"), [("gpu", "no GPU"), ("nccl", "no libnccl")])
def test_without_a_gpu_or_a_library_the_run_is_not_done(missing, reason):
    with Lab(load("pair", {"hosts": {"host-0": {missing: False}}})) as lab:
        status, report = in_lab(lab, "cluster")
    assert (status, report["live_run"], found(report)) == (3, "not-done", {})
    assert [gap["hosts"] for gap in report["unknown"] if reason in gap["reason"]] == [["host-0"]]


def test_the_run_touches_nothing_of_a_real_job():
    conf = "NCCL_GRAPH_DUMP_FILE=graph.xml\nNCCL_COMM_ID=192.0.2.1:29500\n"
    settings = {"NCCL_DEBUG_FILE": "job.log", "NCCL_TOPO_DUMP_FILE": "topo.xml", "NCCL_COMM_ID": "192.0.2.1:29500"}
    listen = (
        "import socket, sys\n"
        "ports = [socket.create_server(address) for address in (('192.0.2.1', 29500), ('127.0.0.1', 28028))]\n"
        "print(flush=True); sys.stdin.read()\n"
        "import select; print(len(select.select(ports, [], [], 0)[0]))"
    )
    with Lab(load("pair", {"files": {"/etc/nccl.conf": conf, "~/job.log": "precious"}})) as lab:
        job = lab.popen(["python3", "-c", listen], host="host-0", stdin=-1)
        job.stdout.readline()
        before = sorted(lab.home("host-0").rglob("*"))
        status, _ = in_lab(lab, "cluster", "--save", "run.json", *(f"--env={n}={v}" for n, v in settings.items()))
        assert (status, job.communicate("")[0]) == (0, "0\n")
        assert sorted(lab.home("host-0").rglob("*")) == before
        assert (lab.home("host-0") / "job.log").read_text() == "precious"
        assert "RAS client listening" not in (lab.directory / "run.json").read_text()


@pytest.mark.parametrize(
    ("value", "works"),
    [("10.99.99.9:1234", False), ("192.0.2.2:1234", False), ("garbage", False), ("10.0.0.1:1234", True)],
)
def test_the_verdict_on_a_comm_id_is_that_of_the_real_nccl(value, works):
    with Lab(
        load("pair", {"env": {"NCCL_COMM_ID": value, "NCCL_SOCKET_RETRY_CNT": "1", "NCCL_SOCKET_IFNAME": None}})
    ) as lab:
        status, report = in_lab(lab, "cluster")
        with Job(lab) as job:
            assert (job.run("init") == "ok") == works
    assert (status, report["live_run"]) == (0 if works else 1, "done")
    if works:
        assert {rank["bootstrap"] for rank in report["ranks"]} == {"enp1s0f1np1"}


def test_a_non_blocking_communicator_is_waited_for():
    with Lab("pair") as lab:
        status, report = in_lab(lab, "cluster", "--env", "NCCL_COMM_BLOCKING=0")
    assert (status, report["live_run"]) == (0, "done")


def test_localhost_needs_no_ssh():
    with Lab("pair", sshd=False) as lab:
        result = lab.inspect("cluster", "--hosts", "localhost", "--json", host="host-0")
    report = json.loads(result.stdout)
    assert (result.returncode, report["topology"]["kind"]) == (0, "single")
    assert report["ranks"][0]["steps"]["all_reduce"] == "ok"

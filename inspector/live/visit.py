"""One visit to the hosts: a single connection to each serves the probe and every live step."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timezone

from inspector.agent.wire import Message
from inspector.fabric.links import Fabric
from inspector.inventory.model import Host
from inspector.live import bench, plan, probe, ranks, schedule, wires
from inspector.nccl.model import Model, Prediction
from inspector.remote.connect import Connector
from inspector.remote.connection import start_seconds
from inspector.remote.fleet import Fleet
from inspector.snapshot.facts import Snapshot
from inspector.snapshot.run import OPERATIONS, Backend, LiveRun, Operation, Run, Runner


@dataclass(frozen=True)
class Options:
    timeout: float = 30
    accept_new_host_keys: bool = False
    force: bool = False
    ask: Callable[[str, bool], str] | None = None
    progress: Callable[[str], None] = lambda _: None
    meanwhile: Callable[[], object] = lambda: None  # work of the caller's, done while the hosts are read
    runner: Runner | None = None  # None is torch where every host's calls the job's libnccl
    backend: Backend = "nccl"


class Visit:
    def __init__(self, fleet: Fleet, hosts: Sequence[Host], options: Options) -> None:
        self._fleet, self._hosts, self._options = fleet, {host.name: host for host in hosts}, options

    def probe(self, send_traffic: bool, thorough: bool = False, running: str | None = None) -> Run:
        """`thorough` tries every way of loading NCCL, and not only those that can be the job's.

        `running` also reads the processes that match it.
        """
        self._options.progress(f"Probing {len(self._hosts)} host{'s' * (len(self._hosts) > 1)}")
        hosts, options = list(self._hosts.values()), self._options
        snapshot = probe.probe(self._fleet, hosts, options.timeout, thorough, running, options.meanwhile)
        if send_traffic:
            self._options.progress("Tracing the cables")
            wires.measure(self._fleet, snapshot)
            probe.forget_lost(self._fleet, snapshot)
        return Run(snapshot, created=datetime.now(timezone.utc).isoformat(timespec="seconds"))

    def ask(self, service: str, requests: Mapping[str, Message], timeout: float) -> dict[str, Message]:
        """Each host's reply, which has a `value` or an `error`. A host that is lost has none."""
        return self._fleet.ask(service, {h: r for h, r in requests.items() if h not in self._fleet.lost}, timeout)

    def test_links(self, snapshot: Snapshot, speed: bool) -> None:
        """Adds the results to the hosts."""
        from inspector.live.links import Tester

        Tester(self.ask, snapshot, self._options.timeout, self._options.progress).run(speed, self._options.force)
        probe.forget_lost(self._fleet, snapshot)

    def run_nccl(
        self,
        snapshot: Snapshot,
        insisted: Collection[Operation] = (),
        unset: Collection[str] = (),
        gpus: Mapping[str, Sequence[int]] | None = None,
        gloo_group: bool = False,
        diagnostics: bool = False,
    ) -> LiveRun:
        """`snapshot` gives the rank order and the settings, which may differ from those that were probed.

        With `gloo_group`, the torch runner ends by forming a Gloo group.
        """
        snapshot = plan.answering(snapshot)
        now = Model(Fabric(snapshot)).predict()
        over_tcp = self._options.backend == "gloo" or now.transports == {"Socket"}
        meshed = now.fabric.complete or over_tcp  # TCP needs no cable between two hosts
        operations = [name for name in OPERATIONS if name != "all_to_all" or name in insisted or meshed]
        request = self._request(snapshot, now, operations, unset)
        request = replace(
            request, gpus=gpus, diagnostics=diagnostics, gloo_group=gloo_group and request.runner == "torch"
        )
        return ranks.run(self._fleet, snapshot, request, self._options.progress)

    def init_nccl(self, snapshot: Snapshot) -> LiveRun:
        snapshot = plan.answering(snapshot)
        request = self._request(snapshot, Model(Fabric(snapshot)).predict(), ())
        return ranks.run(self._fleet, snapshot, request, self._options.progress)

    def run_bench(self, run: Run, budget: bench.Budget) -> Run:
        snapshot, over_gloo = run.snapshot, self._options.backend == "gloo"
        now = Model(Fabric(snapshot)).predict()
        gpus = {host.name: range(budget.ranks_per_host or len(host.gpus) or 1) for host in snapshot.hosts}
        size = bench.largest_size(snapshot.hosts, gpus, budget.memory)
        request = replace(self._request(snapshot, now, bench.OPERATIONS), gpus=gpus, buffer_bytes=size)
        measurer = bench.Measurer(budget, lambda hosts: over_gloo or schedule.connects(now, hosts))
        live = ranks.run(self._fleet, snapshot, request, self._options.progress, measurer)
        return Run(snapshot, live, created=run.created, bench=measurer.bench)

    def _request(
        self, snapshot: Snapshot, now: Prediction, operations: Sequence[Operation], unset: Collection[str] = ()
    ) -> ranks.Request:
        options = self._options
        environments: dict[str, dict[str, str | None]] = {
            host.name: {name: variable.value for name, variable in self._hosts[host.name].env.items()}
            | dict.fromkeys(unset)
            | {name: variable.value for name, variable in host.env.items()}
            for host in snapshot.hosts
        }
        return ranks.Request(
            operations,
            environments,
            options.backend == "nccl" and any(now.operations[name] == "fails" for name in operations),
            options.timeout,
            options.force,
            runner=options.runner or plan.default_runner(snapshot, options.backend),
            backend=options.backend,
            store=plan.store_address(now),
        )


@contextmanager
def visit(hosts: Sequence[Host], options: Options) -> Iterator[Visit]:
    """Yield a visit to the hosts, and end all that it started on them however the block is left."""
    connector = Connector(start_seconds(options.timeout), options.accept_new_host_keys, options.ask)
    fleet = Fleet(connector, options.timeout)
    try:
        yield Visit(fleet, hosts, options)
    finally:
        fleet.close()
        connector.close()

"""Everything that the checks share about one run, each part worked out once."""

import dataclasses
from functools import cached_property

from msgspec.structs import replace

from inspector.fabric.links import Fabric
from inspector.fabric.rails import Defect, defects
from inspector.fabric.topology import topology
from inspector.logs import nccl
from inspector.nccl.block import Block, generate
from inspector.nccl.block import Engine as Launcher
from inspector.nccl.model import Model
from inspector.nccl.search import Solutions, search
from inspector.plan.cables import Remedy
from inspector.plan.fit import Fit
from inspector.snapshot.facts import Host, HostFacts, Snapshot
from inspector.snapshot.run import OPERATIONS, Operation, RankRun, Run


class Case:
    def __init__(self, run: Run, like: "Case | None" = None) -> None:
        """`like` has the same hosts under other settings, which saves working out the fabric again."""
        self._take(run, like)
        # A job's groups may need another order than a ring of all the hosts. That ring then keeps to the cables.
        remedy, along = self.job_remedy, self.shape.order
        if run.launch and remedy and not run.live and along not in (self.now.setup.order, remedy.order):
            hosts = Snapshot([self.fabric.hosts[name] for name in along])
            self._take(replace(run, snapshot=hosts, launch=replace(run.launch, order=list(self.job_order))))

    def _take(self, run: Run, like: "Case | None" = None) -> None:
        self.run, self.hosts = run, run.snapshot.hosts
        self.fabric: Fabric = like.fabric.with_settings_of(run.snapshot) if like else Fabric(run.snapshot)
        self.shape = topology(self.fabric)
        self.model: Model = Model(self.fabric)
        if like and like.fabric.endpoints is self.fabric.endpoints:
            self.model.judge = like.model.judge
        self.now = self.model.predict()
        self.known: list[tuple[Host, HostFacts]] = [(host, host.known) for host in self.hosts if host.known]
        # A run over Gloo says nothing about NCCL.
        self.ranks: list[RankRun] = run.live.ranks if run.live and run.live.backend == "nccl" else []
        own = run.launch.order if run.launch else []
        self.job_order = tuple(own) if sorted(own) == sorted(self.fabric.hosts) else self.now.setup.order
        self.fit = Fit.on_hosts(run.launch, self.model, self.job_order) if run.launch else None

    @property
    def job_remedy(self) -> Remedy | None:
        """What gives the job's groups their cables, if it has groups across hosts and the user places them."""
        cables = self.fit.laid_out.cables if self.fit else None
        return cables.remedy if cables and cables.spans and cables.engine.ordered else None

    @cached_property
    def rank_numbers(self) -> dict[str, range]:
        """One rank per GPU. A host that shows none is counted as having one."""
        numbers, first = {}, 0
        for host in self.hosts:
            numbers[host.name] = range(first, first := first + max(1, len(host.gpus)))
        return numbers

    @cached_property
    def limited(self) -> bool:
        """The cabling closes a ring, but cannot carry all-to-all under any settings."""
        return self.shape.closed and not self.fabric.complete and self.now.operations["all_to_all"] != "tcp"

    @cached_property
    def required(self) -> tuple[Operation, ...]:
        excused = ["all_to_all"] if self.limited and "all_to_all" not in self.run.operations else []
        return tuple(name for name in OPERATIONS if name not in excused)

    @property
    def may_work(self) -> bool:
        """Every host was read, and nothing that is required is predicted to fail or to fall back on TCP."""
        outcomes = {self.now.operations[name] for name in self.required}
        allowed = {"connects", "depends", *(["tcp"] if self.chose_tcp else [])}
        if self.fit and (cables := self.fit.laid_out.cables) and not cables.remedy:
            return False
        return all(map(self.fabric.readable, self.fabric.hosts)) and outcomes <= allowed

    @cached_property
    def chose_tcp(self) -> bool:
        """Every host is told not to use RDMA, so the state of the fabric does not matter."""
        settings = [node.settings for node in self.now.known]
        told = [one.number("NCCL_IB_DISABLE", 0) or one.text("NCCL_NET").lower() == "socket" for one in settings]
        return all(told) and self.now.transports - {"unknown"} == {"Socket"}

    @cached_property
    def uses_fabric(self) -> bool:
        return len(self.hosts) > 1 and not self.chose_tcp

    @cached_property
    def foreign(self) -> bool:
        """The network is one that only a plugin drives, so ports and addresses say nothing."""
        return any(node.foreign for node in self.now.known)

    @cached_property
    def defects(self) -> list[Defect]:
        """Ports that are at fault themselves, whatever settings might steer around them."""
        if not self.uses_fabric or self.foreign:
            return []
        found = [Defect("partition", end.host, end, end) for end in self.now.outsiders]
        if self.now.one_gpu_each and not self.fabric.large:  # on their cables, no port has fellows to be compared with
            return found
        spare, nodes = self.model.auxiliary, (node for node in self.now.known if self.fabric.readable(node.name))
        chosen = {node.name: [lane.endpoint for lane in node.lanes if lane.endpoint not in spare] for node in nodes}
        others = list(defects(self.fabric, chosen))
        elsewhere = {one.end for one in others if one.kind in ("mode", "astray")}  # and so under other partitions
        return others + [one for one in found if one.end not in elsewhere]

    @cached_property
    def solutions(self) -> Solutions:
        return search(self.model, self.now.setup, self.shape)

    @cached_property
    def block(self) -> Block:
        return self.block_for(None)

    def block_for(self, engine: Launcher | None) -> Block:
        """A job says which launcher the block is for, and in which order it needs the hosts."""
        found = generate(self.model, self.shape, engine or (self.fit.engine.LAUNCHER if self.fit else None))
        return dataclasses.replace(found, order=self.job_remedy.order) if self.job_remedy else found

    @cached_property
    def logs(self) -> list[nccl.RankLog]:
        return [nccl.read(rank.log) for rank in self.ranks]

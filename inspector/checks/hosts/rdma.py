"""Hosts and containers that lack what RDMA needs."""

from collections.abc import Iterator

from inspector.checks.common.containers import OR_TCP
from inspector.checks.common.rdma import lack_of
from inspector.checks.context import Context
from inspector.checks.diagnostic import Diagnostic, on_hosts
from inspector.checks.registry import check
from inspector.wording import grouped, listed


@check("no-rdma-device", "no-verbs-library", needs=("rdma",))
def missing_rdma(context: Context) -> Iterator[Diagnostic]:
    lacks = []
    for host, facts in context.known:
        uses_plugin = context.prediction.nodes[host.name].transport == "plugin" or host.plugin_fabric
        if not uses_plugin and (lack := lack_of(host, facts)):
            lacks.append((lack, host.name))
    others_use_rdma = "IB" in context.prediction.transports
    effect = "cannot join the other ranks" if others_use_rdma else "falls back on TCP without a word"
    for lack, hosts in grouped(lacks).items():
        yield Diagnostic(
            code=lack.code,
            severity="error",
            places=on_hosts(hosts),
            message=f"On {listed(hosts)}, {lack.cause}, so NCCL {effect}.",
            fix=(*lack.fix, OR_TCP),
        )

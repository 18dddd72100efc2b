"""The links whose ends are set to different MTUs."""

from inspector.checks.common.ports import selected_ports
from inspector.checks.context import Context
from inspector.model.fabric.ports import RdmaPort
from inspector.wording import grouped


def uneven_links(context: Context) -> list[dict[RdmaPort, int]]:
    """Return each port's MTU, for every cable or switch on which NCCL's ports of one subnet differ."""
    selected, found = set(selected_ports(context)), []
    for members in context.fabric.subnets:
        ports = [port for port, _ in members if port in selected and port.interfaces]
        for on_one_link in grouped((context.fabric.segment(port), port) for port in ports).values():
            mtus = {port: port.interfaces[0].mtu for port in on_one_link}
            if len(set(mtus.values())) > 1 and len({port.host for port in mtus}) > 1:
                found.append(mtus)
    return found

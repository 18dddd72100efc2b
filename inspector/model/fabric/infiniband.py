"""InfiniBand subnets. A host sees only a subnet's prefix and its manager's LID, and most subnets keep the defaults."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from inspector.model.fabric.ports import RdmaPort, ip_of

SubnetId = tuple[int | None, int | None]  # the subnet prefix and the subnet manager's LID; None where unreadable


def subnet_id(port: RdmaPort) -> SubnetId:
    prefix = int(ip_of(port.gids[0].address)) >> 64 if port.gids else None
    return prefix, port.port.sm_lid


def completed(partial: SubnetId, known: Sequence[SubnetId]) -> SubnetId:
    """Return the first known id that agrees with all that was read of `partial`, or `partial` if none does."""
    prefix, sm_lid = partial
    for known_prefix, known_sm_lid in known:
        if prefix in (None, known_prefix) and sm_lid in (None, known_sm_lid):
            return known_prefix, known_sm_lid
    return partial


def subnets(ports: Sequence[RdmaPort]) -> list[list[RdmaPort]]:
    """Return the ports, grouped by the subnet that they seem to be in.

    What could not be read is taken to be as on most ports, so that it is no fault. `may_be_one_subnet` then doubts it.
    """
    ids = [subnet_id(port) for port in ports]
    counts = Counter(subnet for subnet in ids if None not in subnet)
    commonest_first = [subnet for subnet, _ in counts.most_common()]
    members = defaultdict(list)
    for port, subnet in zip(ports, ids, strict=True):
        if None in subnet:
            subnet = completed(subnet, commonest_first)
        members[subnet].append(port)
    return list(members.values())


def may_be_one_subnet(ports: Sequence[RdmaPort]) -> bool:
    """Return False at any sign that ports which look alike are in several subnets. True is no proof."""
    if any(not port.gids or port.port.sm_lid is None for port in ports):
        return False
    physical_port_lids = {(port.physical_port, port.lid) for port in ports if port.lid}
    if len(physical_port_lids) > len({lid for _, lid in physical_port_lids}):  # a subnet gives each LID out once
        return False
    # IPoIB is one broadcast domain, so hosts that it joins have little reason to share no IP subnet on it.
    networks_by_host = defaultdict(set)
    for port in ports:
        for address in port.addresses:
            if address.network.num_addresses > 1:  # a pod's /32 says nothing
                networks_by_host[port.host].add(address.network)
    return not networks_by_host or bool(set.intersection(*networks_by_host.values()))

"""Reads what NCCL chose during init from the ranks' GRAPH and TUNING lines. The formats are of NCCL 2.23 to 2.32."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from inspector.facts.graph import Channel, Communicator, Cost, Graph, Island, Path, Search
from inspector.facts.run import LiveRun
from inspector.facts.snapshot import Host, Snapshot
from inspector.model.nccl import graphs
from inspector.model.nccl.algorithms import PROTOCOLS
from inspector.model.nccl.settings import Settings
from inspector.wording import grouped

MARK = " NCCL INFO "
NUMBER, DECIMAL = r"(\d{1,9})", r"(-?\d{1,9}\.\d+)"
# A system other than 0 is another host of an NVLink domain, for which no graph is read.
NODE = r"(GPU|NET)/0-([0-9a-f]{1,16})"
NETWORK = re.compile(r"Using network (\w[\w .+-]{0,39})$")
IDENTITY = re.compile(rf".* nvmlDev {NUMBER} busId ([0-9a-f]{{1,16}}) ")
PORT = re.compile(rf"\[{NUMBER}\]([^\s:={{]+):\d")
FUSED = re.compile(rf"NET/IB ?: Made virtual device \[{NUMBER}\] name=(\S+) ")
PATHS_FROM = re.compile(rf"{NODE} :")
PATH_TO = re.compile(rf"{NODE} \(\d+/{DECIMAL}/(\w+)\)")
SEARCH = re.compile(rf"Pattern {NUMBER}, crossNic {NUMBER}, nChannels {NUMBER},")
CHANNEL = re.compile(rf" ?\d+ :( {NODE})+$")
CHANNEL_COUNTS = re.compile(rf"\d+ coll channels, .* {NUMBER} p2p channels, {NUMBER} p2p channels per peer")
ESTIMATE = re.compile(rf"{DECIMAL}/ *{DECIMAL} \|")
BUS_ID_BITS = (1 << 36) - 1  # the bits above these tell the parts of a divided GPU apart
RING_PATTERN, NVLS_PATTERN = 4, 5
# The drawing of the host, the paths and the channels: most of a log with GRAPH, and of no use once they are read.
BULK = re.compile(rf"{MARK}(?:[ +]*\+ [A-Z0-9]+\[|[A-Z]{{3}}/\w+-\w+ [:(]| ?\d+ : [A-Z]{{3}}/)")


def messages_of(log: Sequence[str]) -> list[str]:
    """Return the INFO messages of a rank's first init, without their prefixes."""
    found = []
    for line in log:
        if message := line.partition(MARK)[2]:
            if message.endswith("Init COMPLETE"):
                break
            found.append(message)
    return found


def first_match(pattern: re.Pattern[str], messages: Sequence[str]) -> re.Match[str] | None:
    return next(filter(None, map(pattern.match, messages)), None)


def devices_in(messages: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    """Return the names of each device's ports, by the device's number. Return none if a number is left out."""
    devices: dict[int, tuple[str, ...]] = {}
    for message in messages:
        if message.startswith("NET/IB : Using"):
            if "={" in message:  # before 2.24 fused devices were numbered among the ports
                return ()
            devices |= {int(number): (name,) for number, name in PORT.findall(message)}
        elif fused := FUSED.match(message):
            devices[int(fused[1])] = tuple(fused[2].split("+"))
    if sorted(devices) != list(range(len(devices))):
        return ()
    return tuple(devices[number] for number in sorted(devices))


class IslandReader:
    """Reads one rank's view of its node. A line that is missing or cut raises LookupError or ValueError."""

    def __init__(self, messages: Sequence[str], gpus_by_bus_id: Mapping[int, int]) -> None:
        self.messages, self.gpus_by_bus_id = messages, gpus_by_bus_id

    def node(self, kind: str, identifier: str) -> tuple[str, int]:
        """Return the kind with CUDA's number for a GPU, or NCCL's for a NIC."""
        number = int(identifier, 16)
        return kind, self.gpus_by_bus_id[number & BUS_ID_BITS] if kind == "GPU" else number

    def paths(self) -> dict[tuple[str, int], dict[tuple[str, int], Path]]:
        """Return the path from each GPU and NIC to each other, in NCCL's order."""
        table = {}
        for message in self.messages:
            if start := PATHS_FROM.match(message):
                table[self.node(*start.groups())] = {
                    self.node(kind, identifier): Path(float(bandwidth), path_kind)
                    for kind, identifier, bandwidth, path_kind in PATH_TO.findall(message)
                }
        return table

    def channel(self, message: str) -> Channel:
        nodes = grouped(self.node(*match) for match in re.findall(NODE, message))
        return Channel(tuple(nodes["GPU"]), tuple(nodes.get("NET", ())))

    def searches(self) -> Iterator[Search]:
        """Yield the searches that found a channel: Ring's, Tree's, and then any others."""
        headers: list[re.Match[str]] = []
        channels: list[list[Channel]] = []
        for message in self.messages:
            if header := SEARCH.match(message):
                headers.append(header)
                channels.append([])
            elif CHANNEL.match(message):
                channels[-1].append(self.channel(message))
        for header, found in zip(headers, channels, strict=True):
            pattern, cross_nic, count = map(int, header.groups())
            if len(found) != count:
                raise ValueError("the log lacks a channel, or the heading of a search")
            if found:
                yield Search(pattern, cross_nic, tuple(found))

    def island(self) -> Island:
        paths = self.paths()
        gpus = [node for node in paths if node[0] == "GPU"]
        nics = [node for node in paths if node[0] == "NET"]
        ring, tree, *others = self.searches()
        if ring.pattern != RING_PATTERN or any(row.keys() - paths.keys() for row in paths.values()):
            raise ValueError("the log lacks a search, or the paths from a device")

        def table(rows: list[tuple[str, int]], columns: list[tuple[str, int]]) -> tuple[tuple[Path, ...], ...]:
            return tuple(tuple(paths[row][column] for column in columns) for row in rows)

        return Island(
            gpus=tuple(number for _, number in gpus),
            nics=tuple(number for _, number in nics),
            gpu_to_gpu=table(gpus, gpus),
            gpu_to_nic=table(gpus, nics),
            nic_to_gpu=table(nics, gpus),
            ring=ring,
            tree=tree,
            nvls=next((search for search in others if search.pattern == NVLS_PATTERN), None),
        )


def islands_in(logs: Sequence[Sequence[str]], bus_ids: Sequence[int]) -> tuple[Island, ...]:
    """Return the islands of one host, from each rank's messages. Return none unless they are all understood."""
    gpus_by_bus_id = {bus_id: gpu for gpu, bus_id in enumerate(bus_ids)}
    islands: list[Island] = []
    placed: list[int] = []
    for gpu, messages in enumerate(logs):
        if gpu in placed:
            continue
        try:
            islands.append(IslandReader(messages, gpus_by_bus_id).island())
        except (LookupError, ValueError):
            return ()
        placed += islands[-1].gpus
    return tuple(islands) if sorted(placed) == list(range(len(logs))) else ()


def costs_in(messages: Sequence[str]) -> Iterator[Cost]:
    """Yield the estimates in rank 0's table, for the algorithms and protocols that may be used."""
    algorithms: list[str] = []
    for message in messages:
        heading, _, cells = message.lower().partition(" |")
        if heading.strip() == "algorithm":
            algorithms = cells.replace("|", " ").split()
            continue
        estimates = ESTIMATE.findall(cells)
        if len(estimates) != len(algorithms) * len(PROTOCOLS):
            continue
        for (algorithm, protocol), (latency, bandwidth) in zip(product(algorithms, PROTOCOLS), estimates, strict=True):
            if float(bandwidth) > 0:
                yield Cost(heading.strip(), algorithm, protocol, float(latency), float(bandwidth))


def communicator_in(log: Sequence[str], ranks: int) -> Communicator | None:
    """Return what rank 0's log says of the whole communicator, or None if init did not get that far."""
    messages = messages_of(log)
    counts = first_match(CHANNEL_COUNTS, messages)
    if not counts:
        return None
    has_tuner = any(message.startswith("TUNER/Plugin: Using") for message in messages)
    return Communicator(ranks, int(counts[1]), int(counts[2]), () if has_tuner else tuple(costs_in(messages)))


def graph_of(host: Host, logs: Sequence[Sequence[str]]) -> Graph | None:
    """Return a host's graph, from the log of each of its GPUs. Return None if they name no one network."""
    messages = [messages_of(log) for log in logs]
    networks = {match[1] for of_rank in messages if (match := first_match(NETWORK, of_rank))}
    if len(networks) != 1:
        return None
    settings, network, devices = graphs.relevant(Settings.of(host)), networks.pop(), devices_in(messages[0])
    identities = [match for of_rank in messages if (match := first_match(IDENTITY, of_rank))]
    if len(identities) != len(host.gpus):
        return Graph(settings, network, devices)
    islands = islands_in(messages, [int(match[2], 16) for match in identities])
    return Graph(settings, network, devices, tuple(int(match[1]) for match in identities), islands)


def graphs_in(snapshot: Snapshot, live: LiveRun) -> dict[str, Graph]:
    """Return each host's graph from a live run that had the settings of `snapshot`."""
    if live.backend != "nccl":
        return {}
    hosts = {host.name: host for host in snapshot.hosts}
    found = {}
    for name, ranks in grouped((rank.host, rank) for rank in live.ranks).items():
        library = hosts[name].library
        is_the_jobs_library = library and all(rank.library in (None, library.path) for rank in ranks)
        if is_the_jobs_library and (graph := graph_of(hosts[name], [rank.log for rank in ranks])):
            found[name] = graph
            if ranks[0].rank == 0:
                graph.communicator = communicator_in(ranks[0].log, len(live.ranks))
    return found


def without_bulk(log: Sequence[str]) -> list[str]:
    """Return a rank's log without the long listings that its host's graph was read from."""
    return [line for line in log if not BULK.search(line)]

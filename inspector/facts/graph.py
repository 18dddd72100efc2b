"""What NCCL chose on one host during init, as its own log tells it."""

from msgspec import Struct


class Channel(Struct, frozen=True, array_like=True):
    """One channel's way through a host."""

    gpus: tuple[int, ...]  # CUDA's numbers for them, in the order of travel; for NVLS only the head
    nics: tuple[int, ...]  # the device of the first GPU and that of the others; none where no traffic leaves


class Search(Struct, frozen=True):
    """The result of the topology search for one algorithm."""

    pattern: int  # NCCL_TOPO_PATTERN_*
    cross_nic: int
    channels: tuple[Channel, ...]

    def __post_init__(self) -> None:
        if not self.channels:
            raise ValueError("a search must have a channel")


class Path(Struct, frozen=True, array_like=True):
    """The way from a GPU to another GPU or to a NIC, or back."""

    bandwidth: float  # GB/s
    kind: str  # as `nvidia-smi topo -m` has it: NVL, PIX, SYS and so on


class Island(Struct, frozen=True, cache_hash=True):
    """The GPUs that NCCL takes for one node. A host has several where its GPUs reach each other best by their NICs."""

    gpus: tuple[int, ...]
    nics: tuple[int, ...]
    # Tables with a row for each of the first and a column for each of the second, in the order of `gpus` and `nics`.
    gpu_to_gpu: tuple[tuple[Path, ...], ...]
    gpu_to_nic: tuple[tuple[Path, ...], ...]
    nic_to_gpu: tuple[tuple[Path, ...], ...]
    ring: Search
    tree: Search
    nvls: Search | None = None

    def __post_init__(self) -> None:
        tables = [
            (self.gpu_to_gpu, self.gpus, self.gpus),
            (self.gpu_to_nic, self.gpus, self.nics),
            (self.nic_to_gpu, self.nics, self.gpus),
        ]
        for table, rows, columns in tables:
            if [len(row) for row in table] != [len(columns)] * len(rows):
                raise ValueError("a table of paths lacks a GPU or a NIC")
        for channel in (*self.ring.channels, *self.tree.channels):
            if not self.gpus or sorted(channel.gpus) != sorted(self.gpus):
                raise ValueError("a channel must pass every GPU once")
        for channel in (*self.ring.channels, *self.tree.channels, *(self.nvls.channels if self.nvls else ())):
            known = channel.gpus and set(channel.gpus) <= set(self.gpus) and set(channel.nics) <= set(self.nics)
            if not known or len(channel.nics) != (2 if self.leads_out else 0):
                raise ValueError("a channel names a GPU or a NIC that is not there")

    @property
    def leads_out(self) -> bool:
        """Return whether its channels have NICs, which they lack where it is the whole communicator."""
        return bool(self.ring.channels[0].nics)


class Cost(Struct, frozen=True, array_like=True):
    """NCCL's estimate for one way of running a collective. The names are in lower case."""

    function: str
    algorithm: str
    protocol: str
    latency: float  # microseconds
    bandwidth: float  # GB/s


class Communicator(Struct, frozen=True):
    """What rank 0 logs of the whole. It holds only for as many ranks, and for the settings that tune it."""

    ranks: int
    p2p_channels: int
    p2p_channels_per_peer: int
    costs: tuple[Cost, ...] = ()  # none where a tuner plugin has the last word


class Graph(Struct):
    """One host's part in one init."""

    settings: dict[str, str]  # those of the host's settings that can bear on the rest
    network: str  # as in `Using network IB`
    devices: tuple[tuple[str, ...], ...] = ()  # by NCCL's number, the names of each device's ports
    nvml_indexes: tuple[int, ...] = ()  # by CUDA's number for each GPU
    islands: tuple[Island, ...] = ()  # none where init did not get that far, or its lines were not understood
    communicator: Communicator | None = None  # only on the host of rank 0

    def __post_init__(self) -> None:
        gpus = sorted(gpu for island in self.islands for gpu in island.gpus)
        if self.islands and gpus != list(range(len(self.nvml_indexes))):
            raise ValueError("the islands must hold every GPU once")

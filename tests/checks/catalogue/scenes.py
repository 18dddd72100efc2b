"""Short ways to write a constructed cluster or log. Each returns a function, so that nothing is built on import."""

from collections.abc import Callable
from dataclasses import dataclass

from inspector.facts import libraries
from inspector.facts import snapshot as f
from inspector.facts.container import Container
from inspector.facts.libraries import Copy, Loader, Mapping, Running
from inspector.facts.link_tests import Speed
from inspector.facts.run import LiveRun, Obstacle, Run
from inspector.facts.snapshot import ConfFile
from inspector.inputs.inventory import Variable
from tests.analysis.logs.test_causes import COMPLETION, listing
from tests.support import constructed_logs, datacentre, facts, measurements
from tests.support.constructed_logs import SPARK_PORTS, Process, healthy
from tests.support.judging import judge_cluster, judge_library, judge_links

UNANSWERED = COMPLETION.format(12)
HEADING = "# nThread 1 nGpus 1 minBytes {0} maxBytes {0} step: 2(factor)"


def built(snapshot, changes):
    for change in changes:
        change(snapshot)
    return snapshot


@dataclass(frozen=True)
class Cluster:
    """A scene that `inspect cluster` judges. Its run can be changed and judged again."""

    make_run: Callable[[], Run]

    def __call__(self):
        return judge_cluster(self.make_run()).findings


def cluster(make_snapshot, *changes, **run):
    return Cluster(lambda: Run(built(make_snapshot(), changes), **run))


def sparks(scenario, *changes, overlay=None, traced=False, **run):
    return cluster(lambda: facts.snapshot(scenario, overlay or {}, traced=traced), *changes, **run)


def servers(*changes, plan="isolated", **settings):
    """Two hosts, cut down to two GPUs and their rails."""

    def make_snapshot():
        snapshot = datacentre.cluster(2, plan, **{"CROSS_NIC": 0} | settings)
        for host in snapshot.hosts:
            dropped = {name for name, *_ in datacentre.RAILS[2:]}
            host.known.devices = [device for device in host.devices if device.name not in dropped]
            host.known.verbs.devices = [device.name for device in host.devices]
            unused = {f"rail{rail}" for rail in range(2, len(datacentre.RAILS))}
            host.network.interfaces = [
                interface for interface in host.network.interfaces if interface.name not in unused
            ]
            host.known.architecture, host.gpus[2:] = "x86_64", []
        return snapshot

    return cluster(make_snapshot, *changes)


def measured(*changes):
    return lambda: judge_links(Run(built(measurements.sound("pair"), changes))).findings


def job_running(*changes):
    return lambda: judge_library(Run(built(facts.snapshot("pair"), changes))).findings


def log(make):
    return lambda: constructed_logs.report(*make()).findings


def chosen(snapshot, on):
    return snapshot.hosts if on is None else [snapshot.hosts[on]]


def each(change, on=None):
    return lambda snapshot: [change(host) for host in chosen(snapshot, on)]


def env(on=None, **values):
    """Names get NCCL_ before them, unless they are another program's."""
    names = {name: name if name.startswith(("VLLM", "SGLANG", "GLOO")) else f"NCCL_{name}" for name in values}
    return each(lambda host: host.env.update({names[n]: Variable(str(v), "a test") for n, v in values.items()}), on)


def having(parts, on, values):
    return each(lambda host: [setattr(part, *item) for part in parts(host) for item in values.items()], on)


def host_has(on=None, **values):
    return having(lambda host: [host.known], on, values)


def devices_have(on=None, **values):
    return having(lambda host: host.devices, on, values)


def ports_have(on=None, **values):
    return having(lambda host: [device.ports[0] for device in host.devices], on, values)


def library_knows(*names):
    return each(lambda host: host.library.parameters.extend(names))


def contained(**values):
    container = Container("docker", None, "job", host_network_namespace="net")
    return host_has(container=container, network_namespace="net", **values)


def plugin(*interfaces, on=None, name="libnccl-net.so", loads=True):
    return host_has(on, plugins=[f.Plugin(name, name if loads else None, list(interfaces))])


def engine(name):
    return host_has(torch=f.Torch("2.9.0", "13.0", engines=[name]))


def default_route(interface, address=None):
    def change(host):
        if address:
            host.network.interfaces.append(f.Interface(interface, 1500, [f"{address}{host.name[-1]}/24"]))
            host.network.routes.append(f.Route(f"{address.rpartition('.')[0]}.0/24", interface))
        gateway = f"{(address or '192.0.2.1').rpartition('.')[0]}.254"
        host.network.routes.append(f.Route("0.0.0.0/0", interface, gateway))

    return each(change)


def another_copy(version, way=None):
    """On LD_LIBRARY_PATH behind torch's wheel, or else named by an engine's variable."""

    def change(host):
        other = f.Library("/opt/other/libnccl.so.2", version, host.library.parameters)
        torch = Loader("torch", None, host.library)
        host.known.loaders = [Loader(way, other.path, other), torch] if way else [torch]
        host.known.copies = [Copy(host.library.path, "wheel", host.library), Copy(other.path, "LD_LIBRARY_PATH", other)]

    return each(change)


def started(lacking=None):
    def change(host):
        environment = {name: variable.value for name, variable in host.env.items() if name != lacking}
        host.known.running = Running(
            [libraries.RunningProcess(7, "python", [Mapping(host.library, "current")], environment)]
        )

    return each(change)


def gids_from(first, on):
    def change(host):
        for port in (device.ports[0] for device in host.devices):
            port.gids = [f.Gid(gid.index + first, gid.address, gid.version, gid.netdev) for gid in port.gids]

    return each(change, on)


def speed(gigabits):
    return having(lambda host: host.link_tests.tests, None, {"speed": Speed(gigabits, gigabits, 1.5)})


def dial_fails(reason):
    return each(lambda host: host.link_tests.dials.update({"host-1": {"192.0.2.2": reason}}), 0)


def one_switch(host):
    """The second GPU appears under the first one's switch."""
    host.gpus[1].pci_path = f"{host.gpus[0].pci_path.rpartition('/')[0]}/{host.gpus[1].bus_id}"


def obstacle(kind, reason):
    return LiveRun(obstacles=[Obstacle("host-1", kind, reason)])


def failing(text, level=Process.warn, *more, **options):
    """A connected pair whose second rank then says this."""

    def parts():
        first, second = healthy(**options)
        return [first, level(second, text), *more]

    return log(parts)


def after(*lines, **options):
    return log(lambda: [*healthy(**options), *lines])


def in_init(*options):
    return log(
        lambda: [
            Process(rank, len(options), version=own.pop("version", "2.30.7")).start(**own)
            for rank, own in enumerate(map(dict, options))
        ]
    )


def benchmark(size, *lines, ranks=(0, 1)):
    return log(lambda: [HEADING.format(size), *listing(*ranks), *lines])


def overridden(*moves):
    lines = [f"NET/IB: Subnet-aware routing: overriding dev {old} with dev {new}" for old, new in moves]
    return log(lambda: [process.info(*lines) for process in healthy(ports=SPARK_PORTS)])


def with_gids(*own, mtus=(5, 5), text=UNANSWERED):
    def parts():
        first, second = healthy()
        return [first.gids("10.0.0.1", mtu=mtus[0]), second.gids(*own, mtu=mtus[1]).warn(text)]

    return log(parts)


def four_gpus(*devices):
    def parts():
        ranks = [Process(rank, 4, "host-0").init(ports="abcd") for rank in range(4)]
        via = "Channel 00/0 : {}[0] -> 9[0] [send] via NET/IB/{}/GDRDMA"
        return [
            one.info(via.format(one.rank, at), "Connected all rings") for one, at in zip(ranks, devices, strict=True)
        ]

    return log(parts)


def conf(**values):
    return host_has(conf_files=[ConfFile("/etc/nccl.conf", {name: str(value) for name, value in values.items()})])

"""Seeded clusters of Sparks or servers, with rails, plugins, topology files, and mistakes in each."""

from . import fabrics, machines
from .fabrics import Dice

RELEASES = ("2.27.7", "2.28.9", "2.29.7", "2.30.7", "2.32.7")
WITH_ROUTING = RELEASES[3:]
MOST_RANKS = 16
TOPOLOGY_PATH = "/etc/nccl/topology.xml"


def _silence_a_port(dice: Dice, scenario: dict) -> None:
    """Move one end to a link of its own, where it keeps its carrier and its address."""
    ends = dice.pick(scenario["links"])
    end = dice.pick(ends)
    ends.remove(end)
    scenario["links"].append([end])


def _sparks(dice: Dice, seed: int) -> dict:
    scenario = fabrics.generate(seed)
    routes = scenario["env"].get("NCCL_IB_SUBNET_AWARE_ROUTING") == "1"
    scenario["nccl"] = dice.pick(WITH_ROUTING if routes and dice.chance(0.8) else RELEASES)
    if dice.chance(0.3):
        _silence_a_port(dice, scenario)
        scenario["description"] += " A silent port."
    if dice.chance(0.2):
        scenario["env"][dice.pick(("NCCL_MAX_NCHANNELS", "NCCL_MIN_NCHANNELS", "NCCL_MAX_CTAS"))] = dice.pick("1248")
    return scenario


def _wire(names: list[str], rails: int, network: str, storage: bool, infiniband: bool) -> tuple[list, dict]:
    """The links, and each host's own keys."""
    links = [[f"{name}:{rail}" for name in names] for rail in range(rails)]
    if network != "rails":
        links = [[end for ends in links for end in ends]]
    if storage:
        links.append([f"{name}:{rails}" for name in names])
    hosts = {}
    for number, name in enumerate(names, 1):
        addresses = {
            f"mlx5_{rail}": f"10.0.0.{20 * rail + number}/24" if network == "one subnet" else f"10.{rail}.0.{number}/24"
            for rail in range(0 if infiniband else rails)
        }
        hosts[name] = {"addresses": addresses | ({f"mlx5_{rails}": f"10.99.0.{number}/24"} if storage else {})}
    return links, hosts


def _spoil(dice: Dice, scenario: dict, rails: int, infiniband: bool) -> str:
    """Make at most one mistake in the fabric, and return its name."""
    mistakes = {"none": 22, "a port that is down": 3}
    if not infiniband:  # a port on another InfiniBand subnet connects in the lab, and only fails to carry data
        mistakes |= {"a silent port": 7, "a missing address": 2, "a gap in a GID table": 2}
        mistakes |= {"swapped rails": 3} if rails > 1 else {}
    mistake = dice.weighted(mistakes)
    name, rail = dice.pick(list(scenario["hosts"])), dice.pick(range(rails))
    host, device = scenario["hosts"][name], f"mlx5_{rail}"
    if mistake == "a silent port":
        _silence_a_port(dice, scenario)
    elif mistake == "a port that is down":
        scenario["links"] = [[end for end in ends if end != f"{name}:{rail}"] for ends in scenario["links"]]
    elif mistake == "a missing address":
        del host["addresses"][device]
    elif mistake == "a gap in a GID table":
        host["gid_gaps"] = {device: [2, 3]}
    elif mistake == "swapped rails":
        other = (rail + 1) % rails
        swap = {f"{name}:{rail}": f"{name}:{other}", f"{name}:{other}": f"{name}:{rail}"}
        scenario["links"] = [[swap.get(end, end) for end in ends] for ends in scenario["links"]]
        addresses = host["addresses"]
        addresses[device], addresses[f"mlx5_{other}"] = addresses[f"mlx5_{other}"], addresses[device]
    return mistake


def _settings(dice: Dice, rails: int, network: str, storage: bool) -> dict[str, str]:
    """Mostly what a vendor's guide or a recipe would set."""
    every = [f"mlx5_{rail}" for rail in range(rails)]
    some = sorted(dice.shuffled(every)[: max(1, rails // 2)])
    devices = {"=" + ",".join(every): 8, f"^=mlx5_{rails}": 3, "=" + ",".join(some): 3, "mlx5": 1}
    algorithms = {"Ring": 8, "Tree": 2, "^Tree": 2, "Ring,Tree": 2, "^NVLSTree": 1, "allreduce:nvlstree": 1}
    choices = {
        "NCCL_IB_HCA": (0.75 if storage else 0.35, dice.weighted(devices)),
        "NCCL_CROSS_NIC": (0.7 if network == "rails" else 0.3, dice.weighted({"0": 7, "1": 2, "2": 1})),
        "NCCL_ALGO": (0.2, dice.weighted(algorithms)),
        "NCCL_PROTO": (0.05, dice.pick(("Simple", "LL", "^LL128"))),
        "NCCL_IB_SUBNET_AWARE_ROUTING": (0.1, "1"),
        "NCCL_IB_GID_INDEX": (0.2, dice.weighted({"3": 9, "1": 1})),
        "NCCL_IB_MERGE_NICS": (0.1, "0"),
        "NCCL_IB_QPS_PER_CONNECTION": (0.08, dice.pick("24")),
        "NCCL_PXN_DISABLE": (0.1, "1"),
        "NCCL_NET_GDR_LEVEL": (0.08, dice.pick(("LOC", "PHB", "SYS"))),
        "NCCL_P2P_DISABLE": (0.08, "1"),
        "NCCL_SHM_DISABLE": (0.06, "1"),
        "NCCL_NET_DISABLE_INTRA": (0.06, "1"),
        "NCCL_NVLS_ENABLE": (0.1, "0"),
        "NCCL_MIN_NCHANNELS": (0.06, dice.pick(("4", "8", "16"))),
        "NCCL_MAX_NCHANNELS": (0.08, dice.pick("124")),
        "NCCL_MAX_CTAS": (0.04, dice.pick("124")),
        "NCCL_RUNTIME_CONNECT": (0.04, "0"),
        "NCCL_CUMEM_ENABLE": (0.05, "0"),
    }
    return {name: value for name, (probability, value) in choices.items() if dice.chance(probability)}


def _give_topology_file(dice: Dice, scenario: dict, text: str) -> str:
    """Put the file on the hosts, perhaps with a mistake on one, and return how."""
    how = dice.weighted({"at the default path": 5, "by name": 10, "missing on one host": 2, "cut on one host": 1})
    if how == "at the default path":
        scenario["topology_file"] = text
        return how
    scenario["env"]["NCCL_TOPO_FILE"] = TOPOLOGY_PATH
    odd_one = dice.pick(list(scenario["hosts"]))
    for name, host in scenario["hosts"].items():
        if name != odd_one or how == "by name":
            host["files"] = {TOPOLOGY_PATH: text}
        elif how == "cut on one host":
            host["files"] = {TOPOLOGY_PATH: text[: len(text) // 2]}
    return how


def _servers(dice: Dice, seed: int) -> dict:
    model, board = machines.board(dice)
    infiniband, storage = dice.chance(0.15), dice.chance(0.3)
    profile = machines.profile(board, infiniband, storage)
    rails = len(profile["devices"]) - storage
    size = min(dice.weighted({2: 12, 3: 5, 4: 2}), MOST_RANKS // len(profile["gpus"]))
    network = "one subnet" if infiniband else dice.weighted({"rails": 6, "one subnet": 3, "a subnet each": 1})
    links, hosts = _wire([f"host-{number}" for number in range(size)], rails, network, storage, infiniband)
    env = {"NCCL_SOCKET_IFNAME": "eno1", **_settings(dice, rails, network, storage)}
    if infiniband:
        env.pop("NCCL_IB_GID_INDEX", None)
    scenario = {"profile": profile, "nccl": dice.pick(RELEASES), "links": links, "hosts": hosts, "env": env}
    words = [f"{size} hosts", model, "InfiniBand" if infiniband else network]
    words.append(f"mistake: {_spoil(dice, scenario, rails, infiniband)}")
    if dice.chance(0.9 if board.virtual else 0.08):
        words.append(f"topology file {_give_topology_file(dice, scenario, machines.topology_file(board))}")
    return scenario | {"description": f"Seed {seed}: {'; '.join(words)}."}


def generate(seed: int) -> dict:
    """A scenario for `load`, the same for the same seed."""
    dice = Dice(seed << 20)  # the Sparks' own generator gets the plain seed
    scenario = _sparks(dice, seed) if dice.chance(0.2) else _servers(dice, seed)
    if dice.chance(0.15):
        scenario["declining_plugin"] = True
        scenario["description"] += " A plugin that declines."
    return scenario

"""Which hosts to inspect, in rank order, and with which settings."""

from inspector.inputs.hosts import from_names, from_slurm, load
from inspector.inputs.inventory import Host
from inspector.inputs.variables import parse_overrides

__all__ = ["Host", "from_names", "from_slurm", "load", "parse_overrides"]

"""The NCCL settings that spark-vllm-docker makes of the variables in its .env."""

from collections.abc import Mapping
from typing import TypeVar

Value = TypeVar("Value")
PREFIX = "CONTAINER_"
SOURCES = {
    "NCCL_SOCKET_IFNAME": "ETH_IF",
    "GLOO_SOCKET_IFNAME": "ETH_IF",
    "TP_SOCKET_IFNAME": "ETH_IF",
    "NCCL_IB_HCA": "IB_IF",
}


def container_settings(saved: Mapping[str, Value]) -> dict[str, Value]:
    """Return NAME for each CONTAINER_NAME. The one that is spelt just so is the container's own name."""
    prefixed = {name: value for name, value in saved.items() if name.startswith(PREFIX) and name != "CONTAINER_NAME"}
    return {name.removeprefix(PREFIX): value for name, value in prefixed.items()}


def interface_settings(saved: Mapping[str, Value]) -> dict[str, Value]:
    return {name: saved[source] for name, source in SOURCES.items() if saved.get(source)}

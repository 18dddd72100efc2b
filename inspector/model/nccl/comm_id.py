"""NCCL_COMM_ID, the address at which rank 0 waits for the others (misc/socket.cc and init.cc, v2.30.7-1)."""

from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address

from inspector.facts.addresses import ip_address
from inspector.model.nccl.settings import ListEntry, Settings, field_number

NAME = "NCCL_COMM_ID"
FORM = "it is not of the form ADDRESS:PORT or [IPV6]:PORT"


@dataclass(frozen=True)
class CommId:
    host: str  # an address or a name
    port: int | None

    @property
    def address(self) -> IPv4Address | IPv6Address | None:
        """Return the address, or None for a name."""
        with suppress(ValueError):
            return ip_address(self.host)
        return None


def read(settings: Settings) -> CommId | None:
    """Return the setting as NCCL splits it, or None if it is not set. An empty value counts as set."""
    if NAME not in settings.variables:
        return None
    text = settings.text(NAME)
    if text.startswith("[") and "]" in text:
        address_and_scope, _, rest = text[1:].partition("]")
        return CommId(address_and_scope.partition("%")[0], field_number(rest[1:]) or 0)
    entry = ListEntry.parse(text, settings.release)
    return CommId(entry.name, entry.port)


def refusal(settings: Settings) -> str | None:
    """Return why init cannot succeed with the value, whatever the hosts' addresses are."""
    comm_id = read(settings)
    if comm_id is None:
        return None
    if not comm_id.address:
        is_name = comm_id.host.replace("-", "").replace("_", "").replace(".", "").isalnum()
        if not is_name or comm_id.port is None:
            return FORM
    if comm_id.port == 0:
        return "its port is 0, or no number"
    return None

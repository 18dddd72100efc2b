"""Addresses that keep the two ends of a link apart. The checks of routing make an error of one that stops NCCL."""

from collections.abc import Iterator

from inspector.checks.common.addresses import broadcast_addresses, in_other_subnets, subnet_mismatches
from inspector.checks.context import Context
from inspector.checks.diagnostic import Diagnostic
from inspector.checks.registry import check


@check("address-plan", needs=("ports",))
def broadcast_address_on_a_port(context: Context) -> Iterator[Diagnostic]:
    if found := broadcast_addresses(context):
        yield found


@check("address-plan", needs=("ports",))
def ends_in_different_subnets(context: Context) -> Iterator[Diagnostic]:
    if subnet_mismatches(context):
        yield in_other_subnets(context, stops_nccl=False)

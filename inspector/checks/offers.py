"""Other plans that would fit, in words."""

from inspector.checks.finding import listed
from inspector.plan.fit import Fit, Offer

NOT_RAY = "--distributed-executor-backend mp"
LAZY = ("NCCL_CUMEM_ENABLE=1", "NCCL_RUNTIME_CONNECT=1")


def gpus(count: int) -> str:
    return f"{count} GPU{'s' * (count != 1)}"


def needs(offer: Offer) -> list[str]:
    """What an offer asks for besides its flags."""
    unset = [f"{name} unset" for name in offer.unset]
    if not (remedy := offer.remedy):
        return unset
    order = remedy.order[: len(offer.engine.devices)]
    moved = order != tuple(machine.name for machine in offer.engine.pool[: len(order)])
    settings = ["NCCL_ALGO=Ring"] * ("algorithm" in remedy.mends) + [LAZY[0]] * ("lazy" in remedy.mends)
    return [f"the hosts in the order {', '.join(order)}"] * moved + settings + unset


def offer_flags(fit: Fit, offer: Offer) -> str:
    return " ".join([*offer.engine.flags(fit.engine), *[NOT_RAY] * (offer.engine.ordered > fit.engine.ordered)])


def offered(fit: Fit, lead: str = "The nearest plans that fit:", others_only: bool = False) -> list[str]:
    lines = []
    for offer in fit.offers:
        if others_only and offer.engine.describe() == fit.engine.describe():
            continue
        engine, extra = offer.engine, needs(offer)
        where = gpus(engine.world) + f" on {len(engine.devices)} hosts" * (len(engine.devices) > 1)
        lines += [f"{engine.describe(fit.engine)} ({where}){', which needs ' + listed(extra) if extra else ''}:"]
        lines += [f"  {offer_flags(fit, offer)}"]
    return [lead, *lines] if lines else []

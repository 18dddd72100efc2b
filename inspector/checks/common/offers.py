"""Other plans that would fit, in words."""

from inspector.checks.fixes import Fix, OtherPlan
from inspector.model.parallelism.fit import Fit, Offer
from inspector.wording import counted, listed

NOT_RAY = "--distributed-executor-backend mp"


def gpus(count: int) -> str:
    return counted(count, "GPU")


def conditions(offer: Offer) -> list[str]:
    """Return what an offer asks for besides its flags."""
    found = []
    if remedy := offer.remedy:
        order = remedy.order[: len(offer.engine.devices)]
        if order != tuple(machine.name for machine in offer.engine.pool[: len(order)]):
            found.append(f"the hosts in the order {', '.join(order)}")
        if "algorithm" in remedy.mends:
            found.append("NCCL_ALGO=Ring")
        if "runtime-connect" in remedy.mends:
            found.append("NCCL_CUMEM_ENABLE=1")
    return found + [f"{name} unset" for name in offer.unset]


def offer_flags(fit: Fit, offer: Offer) -> str:
    flags = list(offer.engine.flags(fit.engine))
    if offer.engine.ordered and not fit.engine.ordered:
        flags.append(NOT_RAY)
    return " ".join(flags)


def nearest_plans(fit: Fit, lead: str = "The nearest plans that fit:", with_other_sizes: bool = False) -> Fix:
    """Return the plans under that heading, or nothing if none fits."""
    steps: Fix = ()
    for offer in fit.offers:
        engine = offer.engine
        if with_other_sizes and engine.describe() == fit.engine.describe():
            continue
        size = gpus(engine.world)
        if len(engine.devices) > 1:
            size += f" on {len(engine.devices)} hosts"
        title = f"{engine.describe(fit.engine)} ({size})"
        if needed := conditions(offer):
            title += f", which needs {listed(needed)}"
        steps += (f"{title}:", OtherPlan(offer_flags(fit, offer)))
    return (lead, *steps) if steps else ()

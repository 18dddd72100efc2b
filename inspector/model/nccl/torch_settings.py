"""Values with which torch refuses to form a process group (c10d's Utils.hpp, debug.cpp and ProcessGroupNCCL.cpp)."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from inspector.model.nccl.settings import Settings


class Form(NamedTuple):
    pattern: str  # of the whole value, in any case
    in_words: str


SWITCH = Form(r"y|yes|1|t|true|n|no|0|f|false", "0 or 1")
NUMBER = Form(r"\s*[+-]?[0-9].*", "a whole number")
# The variables that a live run replaces, and so cannot test.
FORMS = {
    "TORCH_NCCL_ASYNC_ERROR_HANDLING": NUMBER,
    "TORCH_NCCL_TRACE_BUFFER_SIZE": NUMBER,
    "TORCH_FR_BUFFER_SIZE": NUMBER,
    "TORCH_NCCL_BLOCKING_WAIT": SWITCH,
    "TORCH_NCCL_DESYNC_DEBUG": SWITCH,
    "TORCH_NCCL_DUMP_ON_TIMEOUT": SWITCH,
    "TORCH_NCCL_ENABLE_MONITORING": SWITCH,
    "TORCH_GLOO_LAZY_INIT": SWITCH,
    "TORCH_DISTRIBUTED_DEBUG": Form(r"off|info|detail", "OFF, INFO or DETAIL"),
}


def refused(settings: Settings) -> Iterator[tuple[str, str]]:
    """Yield each variable whose value torch refuses, with what it takes."""
    for name, form in FORMS.items():
        if name in settings.variables and not re.fullmatch(form.pattern, settings.text(name), re.IGNORECASE):
            yield name, form.in_words


def checks_calls_over_gloo(settings: Settings) -> bool:
    return settings.text("TORCH_DISTRIBUTED_DEBUG").upper() == "DETAIL"

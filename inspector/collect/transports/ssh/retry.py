"""Logs in again when sshd drops the connection."""

import random
from collections.abc import Callable
from typing import TypeVar

from inspector.collect.transports.deadline import Deadline
from inspector.collect.transports.ssh.failures import Dropped

T = TypeVar("T")
_BACKOFF_SECONDS = (0.1, 0.2, 0.4, 0.8, 1.0, 1.0, 1.0)


def while_dropped(attempt: Callable[[], T], deadline: Deadline) -> T:
    """Return the result of the first attempt that the server does not drop.

    Past MaxStartups, sshd drops connections at random until the earlier ones have logged in.
    """
    for pause in _BACKOFF_SECONDS:
        try:
            return attempt()
        except Dropped:
            if deadline.left() < 2 * pause + 0.5:
                raise
            deadline.sleep(pause * random.uniform(0.5, 1.5))
    return attempt()

"""The signals that end the command. Each unwinds it, so that the agents are told to end."""

import signal
import sys
import threading

RETRY_SECONDS = 0.05


class Terminated(SystemExit):
    """SIGTERM or SIGHUP, with the exit status that a shell gives for it."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.number = number


def terminate(number: int, _: object) -> None:
    raise Terminated(number)


def signal_again(lost: "sys.UnraisableHookArgs") -> None:
    """Repeat a signal whose exception was raised in a finalizer or the like, where Python drops it."""
    if not isinstance(lost.exc_value, KeyboardInterrupt | Terminated):
        sys.__unraisablehook__(lost)
        return
    number = lost.exc_value.number if isinstance(lost.exc_value, Terminated) else signal.SIGINT
    # From here it would be dropped again.
    timer = threading.Timer(RETRY_SECONDS, signal.pthread_kill, (threading.main_thread().ident, number))
    timer.daemon = True
    timer.start()


def unwind_on_signals() -> None:
    sys.unraisablehook = signal_again
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, terminate)

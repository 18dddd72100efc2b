"""Progress and questions, on standard error and the terminal."""

import getpass
import os
import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.text import Text

from inspector.cli.options import BackendName, RunnerName
from inspector.commands.access import Access
from inspector.report.text import printable, unbroken


def has_terminal() -> bool:
    try:
        with open("/dev/tty"):
            return True
    except OSError:
        return False


@contextmanager
def interactive(
    timeout: float,
    accept_new_host_keys: bool,
    force: bool = False,
    runner: RunnerName | None = None,
    backend: BackendName | None = None,
) -> Iterator[Access]:
    """Yield access to the hosts that shows a spinner and may ask on a terminal, and prints plain lines elsewhere."""
    console = Console(stderr=True)
    spinner = console.status("")

    def progress(text: str) -> None:
        if console.is_terminal:
            spinner.update(Text(unbroken(text)))
            spinner.start()
        else:
            print(unbroken(text), file=sys.stderr, flush=True)

    def ask(prompt: str, secret: bool) -> str:
        spinner.stop()
        try:
            if secret:
                return getpass.getpass(printable(prompt))
            with open("/dev/tty") as keyboard, open("/dev/tty", "w") as screen:
                print(printable(prompt), end="", file=screen, flush=True)
                return keyboard.readline().strip()
        except EOFError:
            return ""

    with terminal_restored():
        yield Access(
            timeout=timeout,
            accept_new_host_keys=accept_new_host_keys,
            force=force,
            runner=runner.value if runner else None,
            backend=backend.value if backend else None,
            ask=ask if has_terminal() else None,
            progress=progress,
            end_progress=spinner.stop,
        )


@contextmanager
def terminal_restored() -> Iterator[None]:
    """Put the terminal's modes back afterwards: Ctrl-C at a password prompt comes while a thread has the echo off."""
    if not has_terminal():
        yield
        return
    with open("/dev/tty") as tty:
        before = termios.tcgetattr(tty)
        try:
            yield
        finally:
            with suppress(termios.error):
                if termios.tcgetattr(tty) != before and os.tcgetpgrp(tty.fileno()) == os.getpgrp():
                    termios.tcsetattr(tty, termios.TCSANOW, before)

"""Progress and questions, on standard error and the terminal."""

import getpass
import os
import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

from rich.console import Console
from rich.text import Text

from inspector.live.visit import Options
from inspector.report.text import printable, unbroken
from inspector.tasks.source import check_timeout


def import_reports() -> None:
    for name in ("build", "forms"):
        import_module(f"inspector.report.{name}")


def has_terminal() -> bool:
    try:
        with open("/dev/tty"):
            return True
    except OSError:
        return False


@contextmanager
def visiting(timeout: float, accept_new_host_keys: bool, force: bool) -> Iterator[Options]:
    """Options for a visit to the hosts, with a spinner on a terminal and plain lines elsewhere."""
    check_timeout(timeout)
    console = Console(stderr=True)
    status = console.status("")

    def progress(text: str) -> None:
        if console.is_terminal:
            status.update(Text(unbroken(text)))
            status.start()
        else:
            print(unbroken(text), file=sys.stderr, flush=True)

    def ask(prompt: str, secret: bool) -> str:
        status.stop()
        try:
            if secret:
                return getpass.getpass(printable(prompt))
            with open("/dev/tty") as keyboard, open("/dev/tty", "w") as screen:
                print(printable(prompt), end="", file=screen, flush=True)
                return keyboard.readline().strip()
        except EOFError:
            return ""

    with terminal_restored():
        try:
            yield Options(
                timeout,
                accept_new_host_keys,
                force,
                ask if has_terminal() else None,
                progress,
                meanwhile=import_reports,
            )
        finally:
            status.stop()


@contextmanager
def terminal_restored() -> Iterator[None]:
    """Ctrl-C at a password prompt ends the program while another thread has the echo off."""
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

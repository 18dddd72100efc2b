"""Progress and questions on standard error, and the report on standard output."""

import getpass
import os
import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from rich.console import Console
from typer import Exit

from inspector.checks.verdict import EXIT_STATUS
from inspector.errors import InputError
from inspector.live.visit import Options
from inspector.report import terminal, views
from inspector.report.model import Report
from inspector.report.page import Page
from inspector.report.text import printable

LONGEST_TIMEOUT = 86400


def has_terminal() -> bool:
    try:
        with open("/dev/tty"):
            return True
    except OSError:
        return False


@contextmanager
def visiting(timeout: float, accept_new_host_keys: bool, force: bool) -> Iterator[Options]:
    """Options for a visit to the hosts, with a spinner on a terminal and plain lines elsewhere."""
    if not 0 < timeout <= LONGEST_TIMEOUT:
        raise InputError(f"--timeout must be more than 0 and at most {LONGEST_TIMEOUT} seconds")
    console = Console(stderr=True)
    status = console.status("")

    def progress(text: str) -> None:
        if console.is_terminal:
            status.update(text)
            status.start()
        else:
            print(text, file=sys.stderr, flush=True)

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
            yield Options(timeout, accept_new_host_keys, force, ask if has_terminal() else None, progress)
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


def show(report: Report, as_json: bool, verbose: bool = False) -> None:
    if as_json:
        sys.stdout.buffer.write(report.to_json().encode() + b"\n")
    else:
        views.show(report, Page(), verbose)
    sys.stdout.flush()


def show_block(text: str, report: Report, partial: bool, as_json: bool) -> None:
    """Standard output holds a block that may be used, or nothing, so that `eval` is safe. JSON gets the report."""
    sys.stdout.write(text or (report.to_json() + "\n" if as_json else ""))
    sys.stdout.flush()
    page = Page(sys.stderr)
    terminal.show_block_notes(page, report, bool(text))
    if text and partial:
        page.paragraph("Some settings differ by host, and this format has them only as comments: use --host.")


def leave(report: Report) -> NoReturn:
    raise Exit(EXIT_STATUS[report.verdict])

import signal
import subprocess
import sys

import pytest

SIGNALLED_IN_A_FINALIZER = """
import signal, sys, time
from inspector.cli.signals import unwind_on_signals

class Finalized:
    def __del__(self):
        signal.raise_signal(int(sys.argv[1]))

signal.signal(signal.SIGINT, signal.default_int_handler)
unwind_on_signals()
try:
    Finalized()
    time.sleep(20)
except (KeyboardInterrupt, SystemExit) as end:
    print(getattr(end, "code", "interrupted"))
"""


@pytest.mark.parametrize(("number", "ending"), [(signal.SIGINT, "interrupted"), (signal.SIGTERM, "143")])
def test_a_signal_that_arrives_in_a_finalizer_still_ends_the_command(number, ending):
    command = [sys.executable, "-c", SIGNALLED_IN_A_FINALIZER, str(number.value)]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (ended.stdout.strip(), ended.stderr) == (ending, "")

"""The ways of reaching a host. `Connector.transport` chooses among them."""

from typing import Protocol

from inspector.collect.transports.deadline import Deadline
from inspector.collect.transports.stream import Stream, Unreachable
from inspector.inputs.inventory import Host


class Transport(Protocol):
    """Runs commands on hosts, and words all advice about its own tool. One instance serves every host, from any thread.

    Its texts say HOST for the host's name, so that hosts with the same fault share one finding.
    """

    def open(self, host: Host, command: str, deadline: Deadline) -> Stream:
        """Start the shell line `command` on the host, with no terminal, or raise Unreachable.

        The command's input must end when the stream is closed or the controller dies: that is its signal to clean up.
        """

    def test_command(self, host: Host) -> str:
        """Return a command with which the user can see whether the host runs anything this way."""

    def explain(self, host: Host, errors: str, timed_out: bool) -> Unreachable:
        """Return why a stream ended, or stayed silent, before the agent spoke. `errors` is the end of what it printed.

        It is asked only when neither `setup:` nor a missing or old Python is the cause.
        """

    def close(self) -> None:
        """Release what the hosts share, such as a connection to a jump host. The streams are closed already."""

"""Runs a command on this machine."""

from inspector.collect.remote import launch
from inspector.collect.transports.deadline import Deadline
from inspector.collect.transports.process import ProcessStream
from inspector.collect.transports.stream import Stream, Unreachable
from inspector.inputs.inventory import Host


class LocalTransport:
    def open(self, host: Host, command: str, deadline: Deadline) -> Stream:
        return ProcessStream(["/bin/sh", "-c", command])

    def test_command(self, host: Host) -> str:
        return f"{launch.host_python(host)} -V"

    def explain(self, host: Host, errors: str, timed_out: bool) -> Unreachable:
        check = f"Check that `{self.test_command(host)}` works on this machine"
        if timed_out:
            return Unreachable("Python did not start in time", f"{check}, or raise --timeout.", errors)
        return Unreachable("Python ended before the agent started", f"{check}.", errors)

    def close(self) -> None:
        """The hosts share nothing."""

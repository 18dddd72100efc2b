"""Branches and loops. Where a test cannot be decided, every way is followed and what they disagree on is unknown."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from inspector.inputs.shell.conditions import negated
from inspector.inputs.shell.state import State, Status, joined
from inspector.inputs.shell.trace import Trace

Step = Callable[[], None]
MOST_ROUNDS = 256  # a longer loop is taken to run an unknown number of times


@dataclass
class Jumps:
    """The states in which `break`, `continue` or `return` left a loop or a function."""

    breaks: list[State] = field(default_factory=list)
    continues: list[State] = field(default_factory=list)


class Flow:
    """Holds the state, which is None where no way through the script arrives."""

    def __init__(self, state: State, trace: Trace) -> None:
        self.state: State | None = state
        self.trace = trace
        self.loops: list[Jumps] = []
        self.returns: list[list[State]] = []
        self.has_failed = False  # the last `exit` was one with an error
        self.jumps = 0  # how many ways have left by a jump, which unlike `exit` arrives somewhere

    def fork(self) -> State | None:
        if self.state is None:
            return None
        self.trace.spend(len(self.state.variables) // 64)
        return self.state.copy()

    def jump(self, target: list[State] | None) -> None:
        """Leave this way. With no `target` it ends the script."""
        if self.state and target is not None:
            target.append(self.state)
            self.jumps += 1
        self.state = None

    def follow(self, start: State | None, step: Step) -> State | None:
        """Return the state after taking `step` from `start`."""
        self.state = start
        if start:
            step()
        return self.state

    def branch(self, when_passed: Step, when_failed: Step, place: str = "") -> None:
        """Go on by the status of the last command. A branch that has a `place` may be guessed."""
        before = self.fork()
        if before is None or self.state is None:
            return
        status = before.status
        if status.passed is None:
            self.state.status, before.status = Status(True), Status(False)
            passed, failed = self.follow(self.state, when_passed), self.follow(before, when_failed)
            if place and self.trace.guess is not None and passed and failed and passed.variables != failed.variables:
                self.trace.guessed_at.append(place)
                self.state = passed if self.trace.guess else failed
            else:
                self.state = joined([passed, failed])
            return
        jumps = self.jumps
        taken, other = (when_passed, when_failed) if status.passed else (when_failed, when_passed)
        self.has_failed = False
        goes_on = self.follow(self.state, taken) or self.jumps > jumps
        wanted = status.presumed_unset | status.empty if self.has_failed else status.presumed_unset
        if goes_on or not wanted:
            self.trace.presumed_unset |= status.presumed_unset
            return
        # The script stops for want of a variable or an argument, so whoever runs it gives that.
        before.forget(wanted)
        before.status = negated(Status(status.passed))
        self.follow(before, other)

    def loop(self, is_due: Callable[[int], Status], body: Step, unsettle: Step) -> None:
        """Follow a loop. `is_due` prepares the round of that number, and returns whether it runs.

        `unsettle` prepares a round of which the number is not known.
        """
        jumps = Jumps()
        self.loops.append(jumps)
        ended: list[State | None] = []
        for number in range(MOST_ROUNDS + 1):
            if self.state is None:
                break
            status = is_due(number)
            if status.passed is False:
                self.trace.presumed_unset |= status.presumed_unset
                ended.append(self.state)
                break
            if status.passed is None:
                ended.append(self.fork())
            before = self.fork()
            self.round(body, jumps)
            if status.passed is None or jumps.breaks or number == MOST_ROUNDS:
                # What one round changes, any number of them may.
                after = self.fork()
                if after and self.follow(joined([before, after]), unsettle):
                    self.round(body, jumps)
                ended += [after, self.state]
                break
        self.loops.pop()
        self.state = joined([*ended, *jumps.breaks])

    def round(self, body: Step, jumps: Jumps) -> None:
        self.state = joined([self.follow(self.state, body), *jumps.continues])
        jumps.continues.clear()

    def first_match(self, arms: Sequence[tuple[Status, Step]]) -> None:
        """Follow a `case`, given whether each arm's patterns match."""
        start = self.fork()
        presumed = frozenset[str]().union(*(status.presumed_unset for status, _ in arms))
        jumps, ends = self.jumps, []
        for status, step in arms:
            if status.passed is not False:
                ends.append(self.follow(start.copy() if start else None, step))
            if status.passed:
                break
        else:
            ends.append(start.copy() if start else None)
        self.state = joined(ends)
        is_chosen = any(status.passed is not False for status, _ in arms)
        if start and presumed and not (is_chosen and (self.state or self.jumps > jumps)):
            # Nothing is done without the argument, so whoever runs the script gives one.
            start.forget(presumed)
            ends = [self.follow(start.copy(), step) for status, step in arms if not status.passed]
            self.state = joined([*ends, None if is_chosen else start])
        else:
            self.trace.presumed_unset |= presumed

"""Questions for the user: one at a time, and none twice. Both clients word them as ssh does."""

import re
import threading
from collections.abc import Callable

from inspector.collect.transports.deadline import Deadline, cancelled
from inspector.collect.transports.ssh import failures
from inspector.collect.transports.stream import Unreachable

_PASSPHRASE = re.compile(r"Enter passphrase for key '.*': ")
# Strict, so that a one-time code or a new password is never sent a second time.
_PASSWORD = re.compile(r"\(?(\S+)@\S+(?:'s|\)) [Pp]assword(?: for \S+)?: ?")


class Prompts:
    """What all hosts share. Secrets stay in this object's memory."""

    def __init__(self, ask: Callable[[str, bool], str] | None, accept_new_host_keys: bool) -> None:
        self.ask, self.accept_new_host_keys = ask, accept_new_host_keys
        self.terminal = threading.Lock()
        self.trial = threading.Lock()  # held from asking for a secret until it is known whether it works
        self.secrets: dict[str, str] = {}
        self.host_keys: dict[tuple[str, str], bool] = {}


class Login:
    """The questions of one attempt to connect. Leaving the block with no exception means that the answers worked."""

    def __init__(self, prompts: Prompts, deadline: Deadline, batch: bool) -> None:
        self._prompts, self._deadline = prompts, deadline
        self._ask = None if batch else prompts.ask
        self._tried: set[tuple[str, str]] = set()
        self._typed: dict[str, str] = {}
        self._on_trial = self._over = False
        self._state = threading.Lock()
        self.failure: Unreachable | None = None  # a question that went unanswered
        self.locked_key = ""
        self.sent_password = False

    def __enter__(self) -> "Login":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        # A passphrase never leaves this machine, and can be right although a host refuses the key.
        kept = {kind: text for kind, text in self._typed.items() if not error or _PASSPHRASE.fullmatch(kind)}
        self._prompts.secrets.update(kept)
        self._over = True
        self._end_trial()

    def trust(self, entry: str, fingerprint: str) -> None:
        """Raise Unreachable unless the flag or the user accepts an unknown host key."""
        question = f"{entry} offers the unknown host key {fingerprint}"
        answers = self._prompts.host_keys

        def decide() -> None:
            if (entry, fingerprint) not in answers:
                answer = self._read(f"{question}.\nTrust it (yes/no)? ", False).strip()
                answers[entry, fingerprint] = answer.lower() in ("y", "yes") or answer == fingerprint

        if self._prompts.accept_new_host_keys:
            return
        if self._ask:
            self._at_terminal(decide)
        if not answers.get((entry, fingerprint)):
            self.failure = failures.unknown_host_key(question)
            raise self.failure

    def answer(self, prompt: str, secret: bool = True) -> str:
        """Return the user's answer to a prompt.

        An empty passphrase skips the key. A password that is not given ends the login, since sshd counts each try.
        """
        if _PASSPHRASE.fullmatch(prompt):
            text = self._secret(prompt, prompt) if self._ask else ""
            if not text:
                self.locked_key = prompt.removeprefix("Enter passphrase for ").rstrip(": ")
            return text
        if not self._ask:
            self.failure = self.refusal(f"the server asks: {prompt.strip()}", password_offered=True)
            raise self.failure
        self.sent_password = True
        password = _PASSWORD.fullmatch(prompt)
        text = self._secret(f"password of {password[1]}", prompt) if password else self._question(prompt, secret)
        if not text:
            self.failure = failures.password_refused(f"no answer to: {prompt.strip()}")
            raise self.failure
        return text

    def refusal(self, detail: str, password_offered: bool) -> Unreachable:
        """Return the likeliest reason why the server let nobody in."""
        if self.sent_password:
            return failures.password_refused(detail)
        if self.locked_key:
            return failures.key_locked(f"{self.locked_key} is encrypted; {detail}")
        return failures.password_needed(detail) if password_offered and not self._ask else failures.key_refused(detail)

    def _secret(self, kind: str, prompt: str) -> str:
        """Return a remembered secret that this login has not tried, or else ask for one.

        Only one login at a time asks and tries, so the others wait and then use the secret that worked.
        """

        def untried() -> str | None:
            known = self._prompts.secrets.get(kind)
            return None if known is None or (prompt, known) in self._tried else known

        text = untried()
        if text is None and not self._on_trial:
            self._deadline.acquire(self._prompts.trial)
            self._on_trial = True
            text = untried()
            if text is not None or self._over:
                self._end_trial()
        if text is None:
            text = self._typed[kind] = self._question(prompt, True)
        self._tried.add((prompt, text))
        return text

    def _end_trial(self) -> None:
        with self._state:
            if self._on_trial:
                self._on_trial = False
                self._prompts.trial.release()

    def _question(self, prompt: str, secret: bool) -> str:
        answers: list[str] = []
        self._at_terminal(lambda: answers.append(self._read(prompt, secret)))
        return answers[0]

    def _at_terminal(self, work: Callable[[], None]) -> None:
        self._deadline.acquire(self._prompts.terminal)
        try:
            with self._deadline.paused():
                work()
        finally:
            self._prompts.terminal.release()

    def _read(self, prompt: str, secret: bool) -> str:
        if self._over or not self._ask:
            raise cancelled()
        try:
            # The server writes some prompts, and must not steer the terminal.
            printable = "".join(char if char.isprintable() or char == "\n" else "?" for char in prompt)
            return self._ask(printable, secret)
        except EOFError:
            return ""

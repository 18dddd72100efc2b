"""Logs in over a paramiko transport, with the methods that the user and the server allow."""

import contextlib
import functools
from collections.abc import Callable, Iterator

from paramiko import BadAuthenticationType, SSHException, Transport

from inspector.collect.transports.ssh import failures
from inspector.collect.transports.ssh.identities import Identities, KeyFiles
from inspector.collect.transports.ssh.options import Options
from inspector.collect.transports.ssh.prompts import Login

_SWITCHES = {
    "gssapi-with-mic": ("gssapiauthentication", "no"),
    "hostbased": ("hostbasedauthentication", "no"),
    "publickey": ("pubkeyauthentication", "yes"),
    "keyboard-interactive": ("kbdinteractiveauthentication", "yes"),
    "password": ("passwordauthentication", "yes"),
}
_TYPED = ("keyboard-interactive", "password")
_Try = Callable[[], list[str]]


def authenticate(transport: Transport, options: Options, login: Login, files: KeyFiles, fallback: bool) -> None:
    """Log in, or raise Unreachable.

    With `fallback`, raise NeedsOpenSsh where ssh has more to offer, and before any password is asked for.
    """
    user = options.user
    who = f"{user}@{options.get('hostkeyalias') or options.hostname}"
    methods = _enabled_methods(options)
    prompts = range(int(options.get("numberofpasswordprompts", "3")))

    def answer_challenge(title: str, instructions: str, fields: list[tuple[str, bool]]) -> list[str]:
        heading = "".join(f"{line}\n" for line in (title, instructions) if line)
        return [login.answer(f"{heading}({who}) {prompt}", secret=not echo) for prompt, echo in fields]

    def check_alive() -> None:
        if not transport.is_active():
            raise failures.Dropped("the connection ended during the login, as it does after sshd's LoginGraceTime")

    def password() -> list[str]:
        text = login.answer(f"{who}'s password: ")
        check_alive()
        return transport.auth_password(user, text, fallback=False)

    with contextlib.closing(Identities(options, files, login)) as identities:
        tries: dict[str, Iterator[_Try]] = {
            "publickey": (functools.partial(transport.auth_publickey, user, key) for key in identities.keys()),  # noqa: SIM118
            "keyboard-interactive": (lambda: transport.auth_interactive(user, answer_challenge) for _ in prompts),
            "password": (password for _ in prompts),
        }
        allowed = _attempt(lambda: transport.auth_none(user), [])
        check_alive()
        while not transport.is_authenticated() and transport.is_active():
            ready = [method for method in methods if method in allowed]
            method, attempt = _next_try(ready, tries)
            openssh_only = identities.unusable + [name for name in ready if name not in tries]
            keys_exhausted = attempt is None or method in _TYPED
            if fallback and openssh_only and keys_exhausted and not login.sent_password:
                raise failures.NeedsOpenSsh("this way of logging in", openssh_only[0])
            if attempt is None:
                break
            check_alive()
            allowed = _attempt(attempt, allowed)
    if transport.is_authenticated():
        return
    if login.failure:
        raise login.failure
    if fallback and not login.sent_password and not transport.is_active():
        raise failures.NeedsOpenSsh("this way of logging in")
    detail = f"{who}: the server takes {', '.join(allowed)}"
    if not transport.is_active() and not login.sent_password:
        raise failures.too_many_keys(detail)
    unusable = "".join(f"; not offered: {name}" for name in identities.unusable)
    raise login.refusal(detail + unusable, password_offered=False)


def _enabled_methods(options: Options) -> list[str]:
    """Return the methods that the user's configuration allows, in its order of preference."""
    preferred = options.get("preferredauthentications") or ",".join(_SWITCHES)
    return [method for method in preferred.split(",") if method in _SWITCHES and options.on(*_SWITCHES[method])]


def _next_try(methods: list[str], tries: dict[str, Iterator[_Try]]) -> tuple[str, _Try | None]:
    """Take the next try of the first method that has one left, and return both."""
    for method in methods:
        for attempt in tries.get(method, ()):
            return method, attempt
    return "", None


def _attempt(attempt: _Try, allowed: list[str]) -> list[str]:
    """Make a try, and return the methods that the server allows after it."""
    try:
        return attempt()
    except BadAuthenticationType as error:
        return list(error.allowed_types)
    except (SSHException, EOFError, OSError):
        return allowed

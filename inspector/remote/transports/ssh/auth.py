"""Logs in over a paramiko transport, with the methods that the user and the server allow."""

import contextlib
import functools
from collections.abc import Callable, Iterator

from paramiko import BadAuthenticationType, SSHException, Transport

from inspector.remote.transports.ssh import failures
from inspector.remote.transports.ssh.identities import Identities, KeyFiles
from inspector.remote.transports.ssh.options import Options
from inspector.remote.transports.ssh.prompts import Login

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
    """With `fallback`, raises NeedsOpenSsh where ssh has more to offer, and before any password is asked for."""
    user, who = options.user, f"{options.user}@{options.get('hostkeyalias') or options.hostname}"
    preferred = options.get("preferredauthentications").split(",") if options.get("preferredauthentications") else None
    methods = [method for method in preferred or _SWITCHES if method in _SWITCHES and options.on(*_SWITCHES[method])]
    prompts = range(int(options.get("numberofpasswordprompts", "3")))

    def converse(title: str, instructions: str, fields: list[tuple[str, bool]]) -> list[str]:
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
            "keyboard-interactive": (lambda: transport.auth_interactive(user, converse) for _ in prompts),
            "password": (password for _ in prompts),
        }
        allowed = _attempt(lambda: transport.auth_none(user), [])
        check_alive()
        while not transport.is_authenticated() and transport.is_active():
            ready = [method for method in methods if method in allowed]
            step = next(((method, attempt) for method in ready for attempt in tries.get(method, ())), None)
            beyond = identities.unusable + [method for method in ready if method not in tries]
            if fallback and beyond and not login.sent_password and (step is None or step[0] in _TYPED):
                raise failures.NeedsOpenSsh("this way of logging in", beyond[0])
            if step is None:
                break
            check_alive()
            allowed = _attempt(step[1], allowed)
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


def _attempt(attempt: _Try, allowed: list[str]) -> list[str]:
    """The methods that may follow."""
    try:
        return attempt()
    except BadAuthenticationType as error:
        return list(error.allowed_types)
    except (SSHException, EOFError, OSError):
        return allowed

import subprocess

import pytest

from tests.collect.transports.ssh.rig import keygen, public, sign

pytestmark = pytest.mark.lab


def fingerprint(key):
    return subprocess.check_output(["ssh-keygen", "-lf", key], text=True).split()[1]


@pytest.mark.parametrize(
    ("patterns", "known"),
    [("other,[127.0.0.1]:PORT", True), ("[127.0.0.?]:*", True), ("127.0.0.1", True), ("*,!*127.0.0.1*", False)],
)
def test_patterns(rig, patterns, known):
    line = f"{patterns.replace('PORT', str(rig.serve()))} {public(rig.host_key)} a comment"
    rig.known_hosts.write_text(f"# note\n\ndamaged\n|1|x ssh-rsa !\n{line}\n")
    assert rig.run() == "ok\n" if known else rig.failure().cause == "the host key is not known"


def test_host_key_alias(rig):
    rig.known_hosts.write_text(f"rack-1 {public(rig.host_key)}\n")
    rig.configure("HostKeyAlias rack-1")
    assert rig.run() == "ok\n"


def test_an_unknown_key_with_no_terminal_names_the_flag_and_the_fingerprint(rig):
    rig.known_hosts.unlink()
    error = rig.failure()
    assert "--accept-new-host-keys" in error.fix and fingerprint(rig.host_key) in error.detail
    assert not rig.known_hosts.exists()


def test_the_user_is_asked_once_and_off_the_clock(rig):
    rig.known_hosts.unlink()
    assert rig.run_many(2, rig.connector("yes", timeout=2.5, think=2.6)) == ["ok\n"] * 2
    [(prompt, secret)] = rig.questions
    assert fingerprint(rig.host_key) in prompt and not secret
    assert rig.run() == "ok\n"


def test_the_user_can_say_no(rig):
    rig.known_hosts.unlink()
    assert rig.failure(rig.connector("no")).cause == "the host key is not known"
    assert not rig.known_hosts.exists()


def test_an_accepted_key_is_hashed_so_that_ssh_finds_it(rig):
    # OpenSSH 9.2 does not mend a last line that has no end.
    rig.known_hosts.write_text(f"other {public(rig.key)}" + "\n" * (rig.client == "openssh"))
    rig.configure("HashKnownHosts yes", "StrictHostKeyChecking yes")
    assert rig.run(connector=rig.connector(accept=True)) == "ok\n"
    assert rig.known_hosts.read_text().splitlines()[1].startswith("|1|")
    assert rig.run(client="openssh") == rig.run(client="paramiko") == "ok\n"


@pytest.mark.parametrize("value", ["yes", "accept-new", "no"])
def test_strict_host_key_checking_asks_nothing(rig, value):
    rig.known_hosts.unlink()
    rig.configure(f"StrictHostKeyChecking {value}")
    if value == "yes":
        assert rig.failure(rig.connector("yes")).cause == "the host key is not known"
    else:
        assert rig.run(connector=rig.connector("no")) == "ok\n"
    assert rig.questions == [] and rig.known_hosts.exists() == (value != "yes")


@pytest.mark.parametrize("flag", [True, False])
def test_a_changed_key_is_never_accepted_and_the_fix_works(rig, flag):
    rig.configure("StrictHostKeyChecking no")
    rig.known_hosts.write_text(f"[127.0.0.1]:{rig.port} {public(rig.key)}\n")
    error = rig.failure(rig.connector("yes", accept=flag))
    assert error.cause == "the host key has changed" and fingerprint(rig.host_key) in error.detail
    subprocess.run(error.fix.split("`")[1], shell=True, check=True, capture_output=True)
    assert rig.run() == "ok\n"


def test_a_revoked_key_is_never_accepted(rig):
    rig.known_hosts.write_text(f"* {public(rig.host_key)}\n@revoked * {public(rig.host_key)}\n")
    assert rig.failure(rig.connector("yes", accept=True)).cause == "the host key is revoked"


def test_the_known_type_of_key_is_preferred(rig):
    rsa = keygen(rig.folder / "host-rsa", "rsa")
    rig.serve(f"HostKey {rsa}")
    rig.known_hosts.write_text(f"* {public(rsa)}\n")
    assert rig.run() == "ok\n"


@pytest.mark.parametrize("client", ["auto"])
@pytest.mark.parametrize("principal", ["127.0.0.1", "another"])
def test_a_host_certificate_is_left_to_ssh(rig, principal):
    authority = keygen(rig.folder / "ca")
    rig.serve(f"HostCertificate {sign(authority, rig.host_key, principal, '-h')}")
    rig.known_hosts.write_text(f"@cert-authority * {public(authority)}\n")
    assert rig.failure().cause == "the host key is not known" if principal == "another" else rig.run() == "ok\n"
    assert rig.failure(client="paramiko").cause == "a host certificate needs the system's ssh"

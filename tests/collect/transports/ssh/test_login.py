import os
import socket
import threading

import paramiko
import pytest

from tests.collect.transports.ssh.rig import PASSWORD, USER, keygen, public, sign

pytestmark = pytest.mark.lab
BOTH_AND_AUTO = pytest.mark.parametrize("client", ["paramiko", "openssh", "auto"])


@pytest.mark.parametrize("kind", ["rsa", "ecdsa"])
def test_ssh_key(rig, kind):
    assert rig.run(key=str(rig.authorize(keygen(rig.folder / "other", kind)))) == "ok\n"


@BOTH_AND_AUTO
def test_a_refused_key(rig):
    rig.authorized.write_text("")
    assert rig.failure().cause == "the server accepted none of the SSH keys"


def test_the_agent_and_identities_only(rig, monkeypatch):
    key = rig.authorize(keygen(rig.folder / "held"))
    agent = rig.agent(key)
    key.unlink()
    rig.configure(f"IdentityAgent {agent}")
    assert rig.run() == "ok\n"
    monkeypatch.setenv("SSH_AUTH_SOCK", str(agent))
    rig.configure("IdentityAgent SSH_AUTH_SOCK", "IdentitiesOnly yes")
    assert rig.failure().cause == "the server accepted none of the SSH keys"
    rig.configure("IdentityAgent SSH_AUTH_SOCK", "IdentitiesOnly yes", f"IdentityFile {key}.pub")
    assert rig.run() == "ok\n"


def test_too_many_keys_in_the_agent(rig):
    rig.serve("MaxAuthTries 2")
    rig.authorized.write_text("")
    rig.configure(f"IdentityAgent {rig.agent(*(keygen(rig.folder / name) for name in 'abc'))}")
    assert "IdentitiesOnly" in rig.failure().fix


@pytest.mark.parametrize("place", ["beside the key", "CertificateFile", "agent"])
def test_a_user_certificate(rig, place):
    authority, key = keygen(rig.folder / "ca"), keygen(rig.folder / "signed", "rsa" if place == "agent" else "ed25519")
    certificate = sign(authority, key, USER)
    rig.serve(f"TrustedUserCAKeys {authority}.pub")
    rig.authorized.write_text("")
    if place == "agent":
        rig.configure(f"IdentityAgent {rig.agent(key)}")
    elif place == "CertificateFile":
        rig.configure(f"IdentityFile {key}", f"CertificateFile {certificate.rename(rig.folder / 'moved')}")
    else:
        rig.configure(f"IdentityFile {key}")
    assert rig.run() == "ok\n"


def test_a_passphrase_is_asked_until_it_is_right_and_then_shared(rig):
    rig.configure(f"IdentityFile {rig.authorize(keygen(rig.folder / 'locked', passphrase=PASSWORD))}")
    assert rig.failure().cause == "the SSH key needs its passphrase"
    assert rig.run_many(4, rig.connector("wrong", PASSWORD, think=0.1)) == ["ok\n"] * 4
    assert [secret for _, secret in rig.questions] == [True, True]


@pytest.fixture
def password_rig(rig):
    if os.getuid():
        pytest.skip("only root's sshd can check a password")
    return rig


@BOTH_AND_AUTO
def test_a_password_is_asked_until_it_is_right_and_then_shared(password_rig):
    rig = password_rig
    rig.serve("PasswordAuthentication yes", accounts=True)
    rig.authorized.write_text("")
    assert "without a terminal" in rig.failure().cause
    assert "Failed password" not in rig.log(rig.port)
    assert rig.run_many(3, rig.connector("wrong", PASSWORD, think=0.1)) == ["ok\n"] * 3
    assert rig.questions == [(f"{USER}@127.0.0.1's password: ", True)] * 2


def test_a_wrong_password_and_batch_mode(password_rig):
    rig = password_rig
    rig.serve("PasswordAuthentication yes", "AuthenticationMethods publickey,password", accounts=True)
    error = rig.failure(rig.connector("hunter2"))
    assert error.cause == "the password was refused or not given" and "hunter2" not in error.detail
    assert len(rig.questions) == 3
    assert rig.run(connector=rig.connector(PASSWORD)) == "ok\n"
    rig.configure("BatchMode yes")
    assert "without a terminal" in rig.failure(rig.connector(PASSWORD)).cause


class TwoFactors(paramiko.ServerInterface):
    """sshd needs PAM for keyboard-interactive logins."""

    def get_allowed_auths(self, username):
        return "keyboard-interactive"

    def check_auth_interactive(self, username, submethods):
        return paramiko.InteractiveQuery("", "", ("Password: ", False), ("Code\x1b[2J: ", False))

    def check_auth_interactive_response(self, responses):
        return paramiko.AUTH_SUCCESSFUL if responses == [PASSWORD, "123"] else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED

    def check_channel_exec_request(self, channel, command):
        self.channel = channel
        channel.sendall(b"".join(part.removeprefix(b"echo ") + b"\n" for part in command.split(b"; ")))
        channel.shutdown_write()
        return True


def test_keyboard_interactive_shares_the_password_but_not_the_code(rig):
    def serve():
        for _ in range(2):
            transport = paramiko.Transport(listener.accept()[0])
            transport.add_server_key(paramiko.PKey.from_path(rig.host_key))
            transport.start_server(threading.Event(), TwoFactors())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        rig.port = listener.getsockname()[1]
        rig.configure("KexAlgorithms curve25519-sha256@libssh.org")
        assert rig.run_many(2, rig.connector(PASSWORD, "123")) == ["ok\n"] * 2
    assert ["Code" in prompt for prompt, _ in rig.questions] == [False, True, True]
    assert not any("\x1b" in prompt for prompt, _ in rig.questions)


def test_an_expired_certificate_does_not_hide_its_key(rig):
    authority = keygen(rig.folder / "ca")
    sign(authority, rig.key, USER, "-V", "20200101:20200102")
    rig.authorized.write_text(f"cert-authority {public(authority)}\n{public(rig.key)}\n")
    assert rig.run() == "ok\n"

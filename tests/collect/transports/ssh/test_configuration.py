import shutil
import subprocess

import pytest

from tests.collect.transports.ssh.rig import USER, eventually, free_port, keygen

pytestmark = pytest.mark.lab


@pytest.fixture
def no_openssh(rig, monkeypatch):
    rig.serve()
    monkeypatch.setattr(shutil, "which", lambda name: None)


def test_include_match_and_tokens(rig):
    rig.key.rename(rig.folder / f"key-{USER}")
    included = rig.folder / "more.conf"
    included.write_text(f"Match originalhost spark-a\nPort {rig.serve()} # lab\nIdentityFile {rig.folder}/key-%r\n")
    rig.configure(f"Include {rig.folder}/*more.conf", "Port 1")
    assert rig.run() == "ok\n"


@pytest.mark.parametrize("client", ["auto"])
def test_with_no_openssh_paramiko_reads_the_configuration(rig, no_openssh):
    (rig.folder / "more").write_text(f"Host spark-a\n  Port {rig.port} # lab\n  ProxyJump bastion\n")
    rig.configure("Match tagged x", "Port 1", "Host *", f"Include {rig.folder}/more")
    assert rig.run() == "ok\n"
    assert rig.log(rig.port).count("Accepted publickey") == 2
    assert "Install the OpenSSH client" in rig.failure(client="openssh").fix
    rig.configure("Port many")
    assert rig.failure().cause == "the SSH configuration cannot be used"


def test_the_environment_is_sent(rig, monkeypatch):
    rig.serve("AcceptEnv NCCL_*")
    monkeypatch.setenv("NCCL_SENT", "here")
    rig.configure("SendEnv NCCL_S*", 'SetEnv NCCL_A="x y" NCCL_B==z')
    assert rig.run('echo "$NCCL_SENT,$NCCL_A,$NCCL_B"') == "here,x y,=z\n"


def test_settings_for_interactive_logins_are_overridden(rig):
    (rig.folder / "banner").write_text("Permission denied (to strangers)\n")
    rig.serve(f"Banner {rig.folder}/banner")
    rig.configure(
        "RemoteCommand tmux attach\nRequestTTY force\nSessionType none\nStdinNull yes\nForkAfterAuthentication yes",
        f"LocalForward 127.0.0.1:{rig.port} 127.0.0.1:{rig.port}\nExitOnForwardFailure yes",
        "PermitLocalCommand yes\nLocalCommand echo local",
        f"ControlMaster auto\nControlPersist 5\nControlPath {rig.folder}/master",
    )
    assert rig.run("test -t 0 || echo ok") == "ok\n"
    assert not (rig.folder / "master").exists()


def test_a_forced_command_is_a_stream_that_says_why(rig):
    rig.serve("ForceCommand echo Please log in as ubuntu; exit 142")
    assert rig.run() == "Please log in as ubuntu\n"


def test_a_chain_of_jump_hosts(rig):
    target, first, second = rig.serve(), rig.serve(), rig.serve()
    rig.configure(f"Host spark-* node*\nProxyJump outer,{USER}@inner:{second}", f"Host outer\nPort {first}")
    assert rig.run_many(3, rig.connector()) == ["ok\n"] * 3
    logins = [rig.log(port).count("Accepted publickey") for port in (first, second, target)]
    assert logins == ([1, 1, 3] if rig.client == "paramiko" else [3, 3, 3])
    rig.connectors[0].close()
    servers = {str(process.pid) for process in rig.processes}
    assert eventually(lambda: not servers & set(subprocess.check_output(["ps", "-Ao", "ppid="], text=True).split()))


def test_ssh_key_and_the_flag_also_serve_the_jump_host(rig):
    rig.known_hosts.unlink()
    key = rig.authorize(keygen(rig.folder / "only 100"))
    assert rig.run(connector=rig.connector(accept=True), jump=f"bastion:{rig.serve()}", key=str(key)) == "ok\n"


def test_failures_at_and_beyond_a_jump_host(rig):
    rig.configure()
    assert rig.failure(jump=f"bastion:{free_port()}").cause == "jump host bastion: the connection was refused"
    assert rig.failure(jump="bastion", port=free_port()).cause == "the jump host cannot reach the host"
    assert "AllowTcpForwarding" in rig.failure(jump=f"bastion:{rig.serve('AllowTcpForwarding no')}").fix
    strict = rig.serve("AuthorizedKeysFile none")
    assert rig.failure(jump=f"bastion:{strict}").cause == "jump host bastion: the server accepted none of the SSH keys"
    assert rig.failure(jump="bastion", port=strict).cause == "the server accepted none of the SSH keys"
    rig.known_hosts.unlink()
    assert rig.failure(jump="bastion").cause == "jump host bastion: the host key is not known"
    rig.configure("Host one\nProxyJump two", "Host two\nProxyJump one")
    assert "circle" in rig.failure(jump="one").detail


def test_proxy_command_and_its_questions(rig):
    rig.known_hosts.unlink()
    rig.configure(f"Host spark-a\nProxyCommand ssh -F {rig.config} -W %h:%p bastion")
    assert rig.run(connector=rig.connector("yes")) == "ok\n"
    assert len(rig.questions) == 1
    rig.configure("ProxyCommand no-such-proxy %h")
    error = rig.failure()
    assert error.cause == "the ProxyCommand failed" and "no-such-proxy" in error.detail


@pytest.mark.parametrize("client", ["auto"])
class TestAuto:
    def test_an_algorithm_that_paramiko_lacks(self, rig):
        rig.serve("Ciphers chacha20-poly1305@openssh.com")
        assert rig.run() == "ok\n"
        assert "needs the system's ssh" in rig.failure(client="paramiko").cause

    def test_an_option_that_paramiko_lacks(self, rig):
        rig.configure(f"RevokedHostKeys {rig.host_key}.pub")
        assert rig.failure().cause == "the host key is revoked"

    def test_a_shared_connection_is_used_and_left_running(self, rig):
        rig.configure(f"ControlPath {rig.folder}/%r-%p")
        rig.processes.append(master := subprocess.Popen(["ssh", "-F", rig.config, "-MN", "spark-a"]))
        assert eventually((rig.folder / f"{USER}-{rig.port}").exists)
        rig.authorized.write_text("")
        assert rig.run() == "ok\n"
        rig.connectors[0].close()
        assert master.poll() is None

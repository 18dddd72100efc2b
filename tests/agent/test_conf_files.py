"""Where each release of NCCL looks for nccl.conf, and how it reads one."""

import os
import pwd

import pytest

from inspector.agent import settings


@pytest.fixture
def root(tmp_path):
    """A container's files, with a nccl.conf in each place that some release looks in."""
    for name in ("account/.nccl.conf", "home/.nccl.conf", "named.conf", "etc/nccl.conf"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("NCCL_ALGO=Ring\n")
    (tmp_path / "etc/passwd").write_text("broken\nother:x:6:6::/home:/bin/sh\njob:x:7:7::/account:/bin/sh\n")
    return str(tmp_path)


@pytest.mark.parametrize(
    ("version", "named", "uid", "paths"),
    [
        ("2.22.3", "/named.conf", 7, ["/account/.nccl.conf"]),
        ("2.23.4", "/named.conf", 7, ["/named.conf"]),
        ("2.29.7", "", 7, ["/account/.nccl.conf"]),
        ("2.29.7", "", 8, []),
        ("2.30.3", "", 7, ["/home/.nccl.conf"]),
        ("", "", 7, ["/home/.nccl.conf"]),
    ],
)
def test_the_users_file(root, version, named, uid, paths):
    files = settings.conf_files({"HOME": "/home", "NCCL_CONF_FILE": named}, root, version, uid)
    assert [file["path"] for file in files] == [*paths, "/etc/nccl.conf"]


@pytest.mark.parametrize("root", ["", "/proc/self/root"])
def test_outside_a_container_the_system_names_the_home(root):
    assert settings.account_home(os.getuid(), root) == pwd.getpwuid(os.getuid()).pw_dir


@pytest.mark.parametrize(("version", "value"), [("2.29.7", "Ring\r"), ("2.30.3", "Ring")])
def test_a_carriage_return_is_part_of_the_value_before_2_30_3(tmp_path, version, value):
    (tmp_path / "conf").write_bytes(b"NCCL_ALGO=Ring\r\nNCCL_IB_HCA=" + b"x" * 2000 + b"\n")
    assert settings.read_conf(tmp_path / "conf", version) == {"NCCL_ALGO": value, "NCCL_IB_HCA": "x" * 1023}

import codecs
import os

import pytest

from inspector.errors import InputError
from inspector.inputs import from_names
from inspector.inputs.inventory import Container, Host, Ssh, Variable
from inspector.inputs.text import MAX_BYTES, read_text

FULL = """\
hosts:
  - spark-a                    # café
  - root@spark-b:2222
  - node[01-02]
  - name: spark-d
    address: 127.0.0.14
    env: {NCCL_SOCKET_IFNAME: eno1}
    nccl: {library: ~/nccl/libnccl.so.2}
    ssh: {port: 23, client: openssh}
    container: {name: running}
ssh: {user: admin, key: ~/.ssh/id_ed25519, config: ssh/config, jump: "one, me@two:22"}
python: venv/bin/python
container: {image: "vllm:1.10", args: --ipc host -v '/a b:/c'}
nccl: {require: ">=2.30.7"}
env: {NCCL_IB_SUBNET_AWARE_ROUTING: 1}
"""


def test_every_key_merges(read, tmp_path):
    hosts = read(FULL)
    assert [host.name for host in hosts] == ["spark-a", "spark-b", "node01", "node02", "spark-d"]
    assert (hosts[1].ssh.user, hosts[1].ssh.port, hosts[1].container.image) == ("root", 2222, "vllm:1.10")
    key, config = os.path.expanduser("~/.ssh/id_ed25519"), str(tmp_path / "ssh/config")
    assert hosts[4] == Host(
        name="spark-d",
        address="127.0.0.14",
        ssh=Ssh("admin", 23, key, config, "one,me@two:22", "openssh"),
        python="venv/bin/python",
        container=Container(name="running", options=(("--ipc", "host"), ("--volume", "/a b:/c"))),
        library="~/nccl/libnccl.so.2",
        require=">=2.30.7",
        env={
            "NCCL_IB_SUBNET_AWARE_ROUTING": Variable("1", "hosts.yaml:15"),
            "NCCL_SOCKET_IFNAME": Variable("eno1", "hosts.yaml:7"),
        },
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_any_editor_gives_the_same_hosts(read, encoding, end):
    assert read(FULL.replace("\n", end).encode(encoding)) == read(FULL)


@pytest.mark.parametrize(
    ("written", "names"),
    [
        ("c, a,b,", "c a b"),
        ("n[3,1-2],m[08-10]", "n3 n1 n2 m08 m09 m10"),
        ("r[2,1]n[1-3/2]-ib", "r2n1-ib r2n3-ib r1n1-ib r1n3-ib"),
        ("127.0.0.[9-10]", "127.0.0.9 127.0.0.10"),
        ("on, 010, 1.10, node:22, no", "on 010 1.10 node no"),
        ("a, me@a:2222, ssh://b:23", "a a:2222 b"),
        ("fe80::1%eth0, me@[::1]:23, ::1", "fe80::1%eth0 [::1]:23 ::1"),
    ],
)
def test_names_keep_their_order_and_spelling(read, written, names):
    assert [host.name for host in from_names(written)] == names.split()
    assert read(f"hosts: {written}") == from_names(written)


def test_ranges_of_names_and_addresses_pair_up(read):
    hosts = read("hosts:\n- name: n[1-2]\n  address: me@127.0.0.[5-6]:23")
    assert hosts == [Host(f"n{n}", f"127.0.0.{n + 4}", ssh=Ssh("me", 23)) for n in (1, 2)]


@pytest.mark.parametrize(
    ("entry", "local"),
    [
        ("localhost", True),
        ("{name: a, address: localhost}", True),
        ("me@localhost", False),
        ("localhost:22", False),
        ("{name: localhost, ssh: {port: 23}}", False),
        ("127.0.0.1", False),
    ],
)
def test_localhost_needs_no_ssh(read, entry, local):
    assert read(f"ssh: {{user: admin}}\nhosts:\n- {entry}")[0].local == local


def test_anchors_and_merge_keys(read):
    text = """
x-one: &one {python: p1, env: {A: 1}}
x-two: &two {python: p2, container: none}
container: {image: i}
hosts:
  - {name: a, <<: [*one, *two]}
  - {<<: *one, name: b, python: own}
"""
    a, b = read(text)
    assert (a.python, a.container, b.python, b.container.image, b.env["A"].value) == ("p1", None, "own", "i", "1")


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "no hosts"),
        ("- a", 1, "must be a map"),
        ("host: a", 1, "Did you mean 'hosts'"),
        ("hosts:\n  a: {}", 1, "must be a list"),
        ("hosts:\n- name: a\n  adress: b", 3, "Did you mean 'address'"),
        ("hosts:\n- name: a\n- env: {A: 1}", 3, "neither"),
        ("hosts:\n- a\n-\n", 3, "no host"),
        ("hosts: a\nssh:\n  client: opensh", 3, "Did you mean 'openssh'"),
        ("hosts: a\nssh: {port:22}", 2, "space after the colon"),
        ("hosts: a\nssh: {port: 70000}", 2, "not a port"),
        ("hosts: a\nssh: {user: -oX}", 2, "not a user"),
        ("hosts: a\nssh: {jump: 'b;c'}", 2, "not a host"),
        ("hosts: a\nhosts: b", 2, "already given on line 1"),
        ("hosts:\n- a\n- me@A:22", 3, "listed twice (first at"),
        ("hosts:\n- a\n- {name: a, address: b}", 3, "listed twice"),
        ("hosts:\n- {name: a, address: c}\n- {name: b, address: c}", 3, "listed twice"),
        ("hosts:\n- name: n[1-2]\n  address: c", 2, "one address"),
        ("hosts: [n[1-2]]", 1, "quote"),
        ("hosts: a\nnccl:\n  require: >=2.30", 3, "quote"),
        ("hosts: a\nnccl:\n  require: newest", 3, "nccl.require"),
        ("hosts: a\ncontainer: {name: n, image: i}", 2, "exactly one"),
        ("hosts: a\ncontainer: {runtime: podman}", 2, "exactly one"),
        ("hosts: a\ncontainer: {image: --privileged}", 2, "cannot start"),
        ("hosts: a\ncontainer:\n  image: i\n  args: -v 'x", 4, "quotation"),
        ("hosts: a\npython: !python x", 2, "tag"),
        ('hosts: a\npython: "\\0"', 2, "escape"),
        ("hosts: a\npython: \u201cx\u201d", 2, "U+201C"),
        ("hosts:\n- name:\xa0a\n  address: b", 2, "U+00A0"),
        ("hosts:\n\t- a", 2, "tabs"),
        ("# é é\nhosts:\n- a\n\t- b", 4, "tabs"),
        ("```yaml\nhosts: a\n```", 1, "Remove the ```"),
        ("hosts: a\n---\nhosts: b", 3, "second YAML document"),
        ("hosts: a\n\0\1", 2, "not text"),
        ("hosts: &a [*a]", 1, "refer to itself"),
        pytest.param("hosts: " + "[" * 5000, 1, "nested", id="deep"),
    ],
)
def test_errors_name_the_line_and_the_cause(refusal, text, line, words):
    message = refusal(text)
    assert f"hosts.yaml:{line}: " in message and words in message


def test_an_alias_bomb_is_refused(refusal):
    levels = [f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    assert "once aliases are expanded" in refusal("\n".join(["x-0: &a0 x", *levels]))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "-oX",
        "a b",
        "a;b",
        "$(a)",
        "`a`",
        "a\x1b",
        "-u@a",
        "a:0",
        "a:",
        "@all",
        "a*",
        "::1%$x",
        "n[2-1]",
        "n[1",
        "a,a",
    ],
)
def test_bad_names_are_refused(text):
    with pytest.raises(InputError, match=r"^--hosts: "):
        from_names(text)


@pytest.mark.parametrize("text", ["n[1-999999999]", "a[1-99]b[1-99]c[1-99]", "a[1-4000],b[1-4000]"])
def test_huge_ranges_are_refused(text):
    with pytest.raises(InputError, match="more than 4096 hosts"):
        from_names(text)


def test_files_that_cannot_be_read(tmp_path):
    (tmp_path / "large").write_bytes(codecs.BOM_UTF8 + b"#" * MAX_BYTES)
    for name, words in (("missing", "no such file"), (".", "a folder"), ("large", "limit"), ("large/x", "be read")):
        with pytest.raises(InputError, match=words):
            read_text(tmp_path / name)

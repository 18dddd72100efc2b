"""The agent's reading of a topology file, beside that of the real NCCL."""

import os

import pytest

from inspector.agent import topology_file
from tests.lab import Lab, load
from tests.lab.job import Job

GPU, NIC = "0000:1b:00.0", "0000:18:00.0"
LINK = 'link_speed="16 GT/s" link_width="16"'
SOUND = f"""<system version="1">
  <cpu numaid="0" affinity="ff" arch="x86_64" vendor="AuthenticAMD" familyid="23" modelid="49">
    <pci busid="ffff:ff:01.0" class="0x060400" {LINK}>
      <pci busid="{GPU}" class="0x030200" {LINK}/>
      <pci busid="{NIC}" class="0x020700" {LINK}/>
    </pci>
  </cpu>
</system>
"""
# Each with words of the reason why NCCL stops, or None where it reads the file.
FORMS = {
    "as published": (SOUND, None),
    "CRLF": (SOUND.replace("\n", "\r\n"), None),
    "no last line end": (SOUND.rstrip(), None),
    "one line": (SOUND.replace("\n", ""), None),
    "comments": (f"<!--\nA <b>licence</b>.\n-->\n{SOUND.replace('/>', '/> <!-- a device -->')}", None),
    "single quotes": (SOUND.replace('"', "'"), None),
    "a blank before the end of a tag": (SOUND.replace("/>", " />"), None),
    "two blanks between attributes": (SOUND.replace(" class", "  class"), None),
    "version 1.0": (SOUND.replace('version="1"', 'version="1.0"'), None),
    "a ruled comment": (f"<!--===== A machine =====-->\n{SOUND}", "comment on line 1"),
    "no numaid": (SOUND.replace(' numaid="0"', ""), "line 2 lacks numaid"),
    "a made-up bridge without a class": (SOUND.replace(' class="0x060400"', ""), "line 3 lacks class"),
    "no busid": (SOUND.replace(' busid="ffff:ff:01.0"', ""), "line 3 lacks busid"),
    "too many elements": (SOUND.replace("</system>", '<cpu numaid="9"/>' * 251 + "</system>"), "256 elements"),
    "tabs": (SOUND.replace("  ", "\t"), "line 2"),
    "a byte-order mark": (f"\ufeff{SOUND}", "byte-order mark"),
    "an XML declaration": (f'<?xml version="1.0"?>\n{SOUND}', "XML declaration"),
    "a tag over two lines": (SOUND.replace(" vendor", "\n vendor"), "line 2"),
    "a value without quotes": (SOUND.replace('numaid="0"', "numaid=0"), "without quotes"),
    "cut at a line's end": (SOUND.partition("  </cpu>")[0], "never closed"),
    "the wrong closing tag": (SOUND.replace("</cpu>", "</pci>"), "line 7"),
    "another version": (SOUND.replace('version="1"', 'version="2"'), "version"),
    "a page of HTML": ("<html>\n404: Not Found\n</html>\n", "line 2"),
}


@pytest.fixture(autouse=True)
def a_host_with_these_devices(monkeypatch):
    monkeypatch.setattr(topology_file, "is_present", lambda bus_id: bus_id in (GPU, NIC))


def read(tmp_path, text):
    path = tmp_path / "topology.xml"
    path.write_bytes(text.encode())
    return topology_file.read({"NCCL_TOPO_FILE": str(path)})


@pytest.mark.parametrize(("text", "reason"), FORMS.values(), ids=FORMS)
def test_each_form_reads_like_the_clean_file_or_names_its_fault(tmp_path, text, reason):
    found = read(tmp_path, text)
    if reason:
        assert reason in found["malformed"]
    else:
        assert (found["devices"], found["digest"]) == ([GPU, NIC], read(tmp_path, SOUND)["digest"])


@pytest.mark.lab
@pytest.mark.parametrize("version", ["2.27.7", "2.30.7", "2.32.7"])
def test_the_real_nccl_fails_on_just_the_malformed_ones(version):
    files = {f"/etc/topology-{number}.xml": text for number, (text, _) in enumerate(FORMS.values())}
    scenario = {"profile": "hgx", "nccl": version, "hosts": {"host-0": {}}, "files": files}
    passes = {}
    with Lab(load(scenario), sshd=False) as lab:
        for name, path in zip(FORMS, files, strict=True):
            with Job(lab, {"NCCL_TOPO_FILE": path}) as job:
                passes[name] = job.run("init") == "ok"
    assert passes == {name: reason is None for name, (_, reason) in FORMS.items()}


def test_the_checksum_tells_machines_apart_and_not_hosts(tmp_path):
    def digest(text):
        return read(tmp_path, text)["digest"]

    assert digest(SOUND.replace("<cpu ", '<cpu host_hash="0x1" ')) == digest(SOUND)
    assert digest(SOUND.replace(NIC, "0000:19:00.0")) != digest(SOUND)


def test_a_device_that_the_host_lacks_is_named(tmp_path):
    assert read(tmp_path, SOUND.replace(NIC, "0000:19:00.0"))["absent"] == ["0000:19:00.0"]


def test_a_named_file_that_is_not_there_is_said(tmp_path):
    assert topology_file.read({"NCCL_TOPO_FILE": str(tmp_path / "absent")})["unused"] == "No such file or directory"


@pytest.mark.parametrize("text", ["", '<graphs version="1">\n</graphs>\n'], ids=["empty", "a graph file"])
def test_a_file_from_which_nccl_takes_nothing_is_said(tmp_path, text):
    assert read(tmp_path, text)["unused"] == "it has no system element"


def test_a_pipe_is_not_waited_for_and_a_large_file_not_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "not a plain file" in topology_file.read({"NCCL_TOPO_FILE": str(tmp_path / "pipe")})["unread"]
    assert "larger than 1 MiB" in read(tmp_path, SOUND + " " * topology_file.MOST_BYTES)["unread"]

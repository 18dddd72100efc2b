"""Debian's kernel and an initramfs for it, kept in the lab's cache and made on first use."""

import lzma
import re
import shutil
import struct
import subprocess
from pathlib import Path

from tests.lab import cache
from tests.lab.requirements import program, search_path

INIT = Path(__file__).with_name("init.sh")
MODULES = ("virtio_pci", "virtio_net", "9pnet_virtio", "9p", "overlay", "crc32_generic", "ib_uverbs", "rdma_rxe")
PACKAGE_OF = {
    "qemu-system-x86_64": "qemu-system-x86",
    "apt-get": "apt",
    "depmod": "kmod",
    "cpio": "cpio",
    "ibv_devinfo": "ibverbs-utils",
    "ib_write_bw": "perftest",
}


def missing():
    """The packages that this machine lacks. A guest runs this machine's programs."""
    lacking = [package for name, package in PACKAGE_OF.items() if not shutil.which(name, path=search_path())]
    return lacking + ([] if Path("/usr/lib/python3/dist-packages/pyverbs").exists() else ["python3-pyverbs"])


def bare_kernel(image):
    """The ELF file inside a bzImage. Booting that spares the emulated CPU the decompression."""
    offset, length = struct.unpack_from("<II", image, 584)
    start = (image[497] + 1) * 512 + offset
    payload = image[start : start + length - 4]
    return lzma.decompress(payload) if payload.startswith(b"\xfd7zXZ") else image


def build(target):
    files, initramfs = target / "files", target / "initramfs"
    depends = subprocess.check_output(["apt-cache", "depends", "linux-image-amd64"], text=True)
    cache.unpack([re.search(r"linux-image-\d\S+", depends)[0], "busybox-static"], files)
    (kernel,) = files.glob("boot/vmlinuz-*")
    (target / "kernel").write_bytes(bare_kernel(kernel.read_bytes()))

    base, version = files if (files / "lib").exists() else files / "usr", kernel.name.removeprefix("vmlinuz-")
    subprocess.run([program("depmod"), "-b", base, version], check=True)
    order = subprocess.check_output([program("modprobe"), "-d", base, "-S", version, "-Da", *MODULES], text=True)
    for folder in ("modules", "bin"):
        (initramfs / folder).mkdir(parents=True)
    for number, path in enumerate(dict.fromkeys(re.findall(r"^insmod (\S+)", order, re.MULTILINE))):
        data = Path(path).read_bytes()
        (initramfs / f"modules/{number:02}.ko").write_bytes(lzma.decompress(data) if path.endswith(".xz") else data)
    shutil.copy(next(files.glob("**/bin/busybox")), initramfs / "bin")
    shutil.copy(INIT, initramfs / "init")
    (initramfs / "init").chmod(0o755)
    subprocess.run("find . | cpio -o -H newc --quiet > ../initramfs.cpio", shell=True, cwd=initramfs, check=True)
    for folder in (files, initramfs):
        shutil.rmtree(folder)


def prepare():
    """The folder that holds `kernel` and `initramfs.cpio`."""
    return cache.entry(f"guest-{cache.digest(INIT.read_bytes(), repr(MODULES).encode())}", build)

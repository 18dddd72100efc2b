"""Lab hosts whose job has the real torch."""

import sys
from contextlib import contextmanager

from tests.lab import Lab, load


@contextmanager
def torch_lab(source, *overlays):
    with Lab(load(source, *overlays)) as lab:
        lab.hosts_yaml.write_text(f"{lab.hosts_yaml.read_text()}python: {sys.executable}\n")
        yield lab

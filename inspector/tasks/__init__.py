"""What the commands and the Python API share: from a file or a list of hosts to a run."""

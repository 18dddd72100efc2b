"""Everything that is done on the hosts: the probe, the link tests and the live run, each with a deadline."""

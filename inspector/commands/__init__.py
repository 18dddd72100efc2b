"""One function per command, shared by the command line and the Python API.

Each validates its input, visits the hosts or opens a saved run, keeps the run, and returns the report. The checks and
the reports are imported inside those functions, so that the hosts are dialled first.
"""

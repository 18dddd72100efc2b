"""One function per command, shared by the command line and the Python API.

Each validates its input, visits the hosts or opens a saved run, keeps the run, and returns the report. `cluster`
imports the checks and the reports late, so that the hosts are dialled first.
"""

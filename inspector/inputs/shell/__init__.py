"""Follows a bash script without running it, to learn which commands it starts and with which variables."""

"""Reaching hosts: start the agent on each, and exchange framed messages."""

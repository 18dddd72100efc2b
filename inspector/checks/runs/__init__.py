"""Checks of what happened when something ran: the live run, a benchmark or a hung job."""

"""Checks of a launch: its sizes, its groups, and Gloo."""

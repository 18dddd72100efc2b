"""Checks of the logs that a user brings. They are in `causes`, `hazards` and `suspects`, which the rest serve."""

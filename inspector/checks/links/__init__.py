"""Checks of ports, addresses and cables, and of what was measured on them."""

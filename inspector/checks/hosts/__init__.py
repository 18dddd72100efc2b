"""Checks of each host by itself: its login, container, RDMA devices and PCI tree."""

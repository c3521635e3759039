"""Devices, ranks and schedulers."""

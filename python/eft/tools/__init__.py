"""Helpers for kernels' arguments. Import each module by its name."""

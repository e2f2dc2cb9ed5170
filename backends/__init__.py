"""Turns an implementation into a `Kernel` or a `Model`."""

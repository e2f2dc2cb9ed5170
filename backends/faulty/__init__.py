"""Subjects that are broken on purpose."""

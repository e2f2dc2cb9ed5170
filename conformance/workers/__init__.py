"""Subjects in processes of their own, so that a crash or a hang costs one result and not the run."""

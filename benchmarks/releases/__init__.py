"""Faults that libraries really shipped, checked on the faulty release and on the mended one."""

"""Counts in words."""


def counted(count: int, noun: str) -> str:
    """`1 key`, or `4,097 keys`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"

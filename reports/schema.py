"""The schema number that results, baselines and replay files carry."""

from causalcheck.specs.errors import UsageError


def check_schema(found: object, read: int, source: str) -> None:
    """Raises `UsageError` unless the file that `source` names has the schema that this release reads."""
    if type(found) is int and found > read:
        raise UsageError(
            f"{source} has schema {found}, which is newer than this release reads ({read}). "
            "Upgrade causalcheck."
        )
    if found != read:
        raise UsageError(f"{source} has schema {found!r}, which must be the number {read}.")

"""Rewrites a baseline's text, keeping what people wrote in it.

tomlkit files a comment under the table before it, while people write it above the entry that it is about.
So the text is first cut into blocks, each an entry with the comments above it, and these move as wholes.
"""

import re
import tomllib
from bisect import bisect
from itertools import pairwise

import tomlkit
from tomlkit.items import Array

from causalcheck.gate.baseline import Key, key_of, parse_entry
from causalcheck.known import Known

_HEADING = "# Failures that are known and accepted. Comments and reasons survive --update-baseline."

_ENTRY = re.compile(r"""(?m)^(?:[ \t]*#.*\n)*[ \t]*\[\[[ \t]*["']?known["']?[ \t]*\]\]""")


def rewrite(text: str, entries: dict[Key, Known], schema: int) -> str:
    """The text with exactly these entries, sorted by subject and clause."""
    newline = "\r\n" if "\r\n" in text else "\n"
    head, *blocks = _cut(text.replace("\r\n", "\n"))
    if not tomllib.loads(head):
        head = f"{head.rstrip() or _HEADING}\nschema = {schema}"
    kept: list[tuple[Key, str]] = []
    old = [parse_entry(tomllib.loads(block)["known"][0], "the baseline") for block in blocks]
    unplaced = {key: set(entry.cases) for key, entry in entries.items()}
    for entry in old:
        unplaced.get(key_of(entry), set()).difference_update(entry.cases)
    for entry, block in zip(old, blocks, strict=True):
        key = key_of(entry)
        gone = set(entry.cases) - set(entries[key].cases if key in entries else ())
        new = unplaced.pop(key, set())
        if new or set(entry.cases) - gone:
            kept.append((key, _edited(block, gone, new) if gone or new else block))
    kept += [(key, _written(entries[key])) for key in unplaced]
    parts = [head, *(block for _, block in sorted(kept, key=lambda each: each[0]))]
    return ("\n\n".join(part.strip("\n") for part in parts) + "\n").replace("\n", newline)


def _cut(text: str) -> list[str]:
    """What comes before the first entry, then each entry."""
    starts = [0]
    for match in _ENTRY.finditer(text):
        try:
            tomllib.loads(text[starts[-1] : match.start()])
        except tomllib.TOMLDecodeError:
            continue  # The line is inside a string.
        starts.append(match.start())
    head, *blocks = (text[start:end] for start, end in pairwise([*starts, len(text)]))
    document = tomlkit.parse(head)
    if "known" in document:  # Written inline, as `known = [{...}]`.
        blocks = [_written(parse_entry(table, "the baseline")) for table in document.pop("known").unwrap()]
        head = document.as_string()
    return [head, *blocks]


def _edited(block: str, gone: set[str], new: set[str]) -> str:
    document = tomlkit.parse(block)
    table = document["known"][0]
    if not isinstance(table["cases"], Array):
        table["cases"] = [table["cases"]]
    cases = table["cases"]
    for index in reversed([index for index, line in enumerate(cases) if line in gone]):
        del cases[index]
    if "\n" not in cases.as_string():
        cases.multiline(True)
    order = [_natural(line) for line in cases]
    for line in sorted(new, key=_natural, reverse=True):
        cases.insert(bisect(order, _natural(line)), line)
    return document.as_string()


def _written(entry: Known) -> str:
    def quoted(text: str) -> str:
        return tomlkit.string(text).as_string()

    fields = [f"{key} = {quoted(getattr(entry, key))}" for key in ("subject", "clause", "reason")]
    cases = [f"    {quoted(line)}," for line in sorted(entry.cases, key=_natural)]
    return "\n".join(["[[known]]", *fields, "cases = [", *cases, "]"])


def _natural(line: str) -> str:
    """Sorts 9 before 17."""
    return re.sub(r"\d+", lambda number: number[0].zfill(12), line)

"""Makes a failing case as small and plain as still fails, and notes the nearest settings that pass."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from causalcheck.specs.clause import Clause
from causalcheck.specs.errors import SubjectError
from causalcheck.specs.kernels.case import FEATURES, Case
from causalcheck.specs.kernels.kernel import Kernel
from causalcheck.specs.result import Finding

USUAL_HEAD_DIM = 64


@dataclass
class Shrinker:
    kernel: Kernel
    clause: Clause[Kernel, Case]
    case: Case
    finding: Finding
    other_paths: list[str] = field(default_factory=list)
    """The settings, length aside, that pass although they differ from `case` in one respect."""
    shorter: Case | None = None
    """The next shorter case, if it passes."""
    _verdicts: dict[Case, Finding | None] = field(default_factory=dict)

    def shrink(self) -> None:
        self._simplify()
        self._shorten()
        self._simplify()
        dtypes = [dtype for dtype in self.kernel.declaration.dtypes if dtype != self.case.dtype]
        neighbours = [
            *self._simpler(),
            *((f"in {dtype}", replace(self.case, dtype=dtype)) for dtype in dtypes),
        ]
        self.other_paths = [words for words, case in neighbours if self._passes(case)]

    @property
    def passes(self) -> str | None:
        """The nearest settings that pass, in words."""
        settings = list(self.other_paths)
        # One token has no future, so that it passes says nothing.
        if (
            self.shorter
            and self.shorter.length > 1
            and self._passes(shorter := self._resized(self.shorter.length))
        ):
            lengths = f"{shorter.q_len:,} tokens" if shorter.square else f"{shorter.q_len}×{shorter.kv_len}"
            settings.insert(0, f"at {lengths}")
        return ", or ".join(settings) or None

    def _simplify(self) -> None:
        while any(self._adopt(case) for _, case in self._simpler()):
            pass

    def _simpler(self) -> Iterator[tuple[str, Case]]:
        case, sizes = self.case, self.kernel.declaration.head_dims or [USUAL_HEAD_DIM]
        head_dim = min(sizes, key=lambda size: abs(size - USUAL_HEAD_DIM))
        changes: dict[str, dict[str, Any]] = {
            **{f"without {keyword}": {FEATURES[keyword]: None} for keyword in case.features},
            "without grad": {"grad": False},
            "with contiguous inputs": {"strides": "contiguous"},
            "with a batch of 1": {"batch": 1},
            "with 1 head": {"heads": 1, "kv_heads": 1},
            "without GQA": {"kv_heads": case.heads},
            "with q_len equal to kv_len": {"q_len": case.length, "kv_len": case.length},
            f"at head size {head_dim}": {"head_dim": head_dim},
        }
        for words, change in changes.items():
            if (simpler := replace(case, **change)) != case:
                yield words, simpler

    def _shorten(self) -> None:
        """Bisects on the length. A wrong cell's own place is the first guess, and is usually right."""
        unit = self.kernel.declaration.len_multiple
        low, high = 0, self.case.length // unit
        needed = max(self.finding.query or 0, self.finding.key or 0) // unit + 1
        guesses = [needed - 1, needed]
        while high - low > 1:
            middle = guesses.pop() if guesses else (low + high) // 2
            if not low < middle < high:
                continue
            if self._adopt(shorter := self._resized(middle * unit)):
                high = middle
            else:
                low, self.shorter = middle, shorter

    def _resized(self, length: int) -> Case:
        """The case with this longer side. The shorter side stays shorter, and a window stays inside."""
        case, unit = self.case, self.kernel.declaration.len_multiple
        other = length if case.square else max(unit, min(case.q_len, case.kv_len, length - unit))
        q_len, kv_len = (other, length) if case.q_len <= case.kv_len else (length, other)
        window = case.window
        if window and kv_len <= window < case.kv_len:
            window = max(1, kv_len // 2)
        segments = case.segments and min(case.segments, kv_len)
        return replace(case, q_len=q_len, kv_len=kv_len, window=window, segments=segments)

    def _adopt(self, case: Case) -> bool:
        """Moves to this case if it fails in the same way."""
        finding = self._verdicts.get(case) if self._judge(case) else None
        if finding is None or finding.kind != self.finding.kind:
            return False
        self.case, self.finding = case, finding
        return True

    def _passes(self, case: Case) -> bool:
        return self._judge(case) and self._verdicts[case] is None

    def _judge(self, case: Case) -> bool:
        """Checks a case once. False if that gives no verdict."""
        if case not in self._verdicts and self.clause.applies(self.kernel, case):
            try:
                self._verdicts[case] = self.clause.check(self.kernel, case)
            except SubjectError:
                return False
        return case in self._verdicts

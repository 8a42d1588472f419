"""Times the first, second and third run of a query after an event, such as an update.

Each side gets the event anew before each of its series, so that no side finds what another has
left: hint bits, pruned pages or cached columns.  The event must not change the query's answer.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from .measure import CACHING_VARIANTS, Measurement
from .results import Case, Timing

RUNS = ("first", "second", "third")


@dataclass(kw_only=True)
class Series(Measurement):
    # It is given the side that runs next, and is called outside any transaction.
    event: Callable[[str], None]

    # Otherwise the sides that read the heap take as long in every run, and so run only once.
    changes_heap: bool

    def cases(self) -> list[Case]:
        """One for each of the runs."""
        whole = self.run()
        return [
            replace(
                whole,
                name=f"{whole.name}.{ordinal}",
                timings={side: self._part(side, t, place) for side, t in whole.timings.items()},
            )
            for place, ordinal in enumerate(RUNS)
        ]

    def _length(self, variant: str) -> int:
        return len(RUNS) if self.changes_heap or variant in CACHING_VARIANTS else 1

    def _part(self, variant: str, timing: Timing, place: int) -> Timing:
        length = 1 if timing.timed_out else self._length(variant)
        return replace(timing, ms=timing.ms[place % length :: length])

    def _repeat(self) -> None:
        for variants in self._rounds(self.method.repetitions):
            for variant in variants:
                self.server.execute("ROLLBACK")
                self.event(variant)
                self._begin()
                timing = self._case.timings[variant]
                for _ in range(self._length(variant)):
                    if (ms := self._run(variant, timing)) is None:
                        break
                    timing.ms.append(ms)
                if variant in CACHING_VARIANTS and ms is not None:
                    # It shows how many pages came from the cache once the series was over.
                    timing.plan = self._explain(variant, "EXPLAIN (ANALYZE, TIMING OFF)")

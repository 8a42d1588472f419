"""Summaries of samples, and confidence intervals for ratios between them."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

# The 97.5% point of Student's t distribution, by degrees of freedom.
_T_975 = {
    1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 7: 2.365, 8: 2.306, 9: 2.262,
    10: 2.228, 12: 2.179, 15: 2.131, 20: 2.086, 30: 2.042, 60: 2.000, 120: 1.980,
}  # fmt: skip


@dataclass(frozen=True)
class Ratio:
    value: float
    interval: tuple[float, float] | None  # 95%; None where a side has a single sample

    @property
    def within_noise(self) -> bool:
        return self.interval is not None and self.interval[0] <= 1 <= self.interval[1]

    @property
    def uncertainty(self) -> float:
        """The interval's half width as a fraction: 0.1 for about plus or minus 10%."""
        if self.interval is None:
            return math.inf
        return math.sqrt(self.interval[1] / self.interval[0]) - 1


def ratio(numerator: Sequence[float], denominator: Sequence[float]) -> Ratio:
    """The ratio of the medians.

    The interval is Welch's on the logarithms, since disturbances multiply times.  That is centred
    on the geometric means, so it is widened where needed to hold the ratio of the medians.
    """
    value = statistics.median(numerator) / statistics.median(denominator)
    if min(len(numerator), len(denominator)) < 2:
        return Ratio(value, None)

    logs = [[math.log(x) for x in side] for side in (numerator, denominator)]
    centre = statistics.fmean(logs[0]) - statistics.fmean(logs[1])
    variances = [statistics.variance(side) / len(side) for side in logs]
    margin = 0.0
    if sum(variances) > 0:
        freedom = sum(variances) ** 2 / sum(
            v**2 / (len(side) - 1) for v, side in zip(variances, logs, strict=True)
        )
        margin = _t_975(freedom) * math.sqrt(sum(variances))
    low, high = math.exp(centre - margin), math.exp(centre + margin)
    return Ratio(value, (min(low, value), max(high, value)))


def _t_975(freedom: float) -> float:
    """Rounds the degrees of freedom down, which errs towards a wider interval."""
    return _T_975[max(row for row in _T_975 if row <= freedom + 1e-9)]


def deviation(samples: Sequence[float]) -> float | None:
    return statistics.stdev(samples) if len(samples) > 1 else None


def percentile(ascending: Sequence[float], percent: int) -> float:
    """By nearest rank: the smallest sample that `percent` of the samples do not exceed."""
    return ascending[max(0, -(-len(ascending) * percent // 100) - 1)]


def knee(throughput_by_clients: dict[int, float]) -> int:
    """The fewest clients that reach 90% of the peak; more mostly add waiting."""
    peak = max(throughput_by_clients.values())
    return min(n for n, throughput in throughput_by_clients.items() if throughput >= 0.9 * peak)

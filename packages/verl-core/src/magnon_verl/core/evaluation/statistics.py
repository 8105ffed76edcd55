"""pass@k, and how far it can be trusted."""

import math
from collections.abc import Sequence

_Z = 1.959964


def pass_at_k(samples: int, passes: int, k: int) -> float:
    """The unbiased estimate of the chance that one of k samples passes. Needs k <= samples."""
    return 1 - math.comb(samples - passes, k) / math.comb(samples, k)


def interval(values: Sequence[float]) -> tuple[float, float]:
    """A 95% interval for the mean over tasks like these, from one value between 0 and 1 for each.

    Tasks are the unit, as the samples of one task are not independent. About two imagined tasks
    at each extreme keep it honest near 0 and 1; on pass-or-fail values this is Agresti-Coull.
    """
    imagined = _Z**2 / 2
    size = len(values) + 2 * imagined
    centre = (sum(values) + imagined) / size
    variance = (sum(value**2 for value in values) + imagined) / size - centre**2
    margin = _Z * math.sqrt(variance / size)
    mean = sum(values) / len(values)
    return max(0.0, min(centre - margin, mean)), min(1.0, max(centre + margin, mean))

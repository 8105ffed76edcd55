"""pass@k, and how far it can be trusted."""

import math
from collections.abc import Sequence

_Z = 1.959964


def pass_at_k(samples: int, passes: int, k: int) -> float:
    """The unbiased estimate of the chance that one of k samples passes. Needs k <= samples."""
    return 1 - math.comb(samples - passes, k) / math.comb(samples, k)


def usual_ks(samples: int) -> list[int]:
    """1, 2, 4 and so on, up to the number of samples of each task."""
    return sorted({*(2**power for power in range(samples.bit_length())), samples})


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


def paired_interval(clusters: Sequence[Sequence[float]]) -> tuple[float, float]:
    """A 95% interval for the mean of each task's change in pass rate, which is from -1 to 1.

    Tasks in one cluster may move together. Two imagined tasks keep the interval honest when few
    tasks change: one that stays, and half of one that moves each way as far as any task did. On
    single pass-or-fail samples this is Agresti and Min's interval, widened as Student's is.
    """
    changes = [change for cluster in clusters for change in cluster]
    size, largest = len(changes) + 2, max(map(abs, changes)) or 1.0
    mean, centre = sum(changes) / len(changes), sum(changes) / size
    spread = sum((sum(cluster) - centre * len(cluster)) ** 2 for cluster in clusters)
    spread += largest**2 + 2 * centre**2
    # The clusters' own mean has used up one of them, which matters when they are few.
    free = max(len(clusters) - 1, 1)
    margin = _student(free) * math.sqrt(spread * (free + 1) / free) / size
    return max(-1.0, min(centre - margin, mean)), min(1.0, max(centre + margin, mean))


def _student(degrees: int) -> float:
    """The 97.5% point of Student's t, by Fisher's expansion: within 1% from 3 degrees up."""
    if degrees < 3:
        return (12.706, 4.303)[degrees - 1]
    terms = (
        (_Z**3 + _Z) / 4,
        (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96,
        (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384,
    )
    return _Z + sum(term / degrees**power for power, term in enumerate(terms, 1))

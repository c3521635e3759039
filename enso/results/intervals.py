"""Confidence intervals for accuracies."""

import math

_Z_95 = 1.959964


def wilson_interval(right: int, count: int) -> tuple[float, float]:
    """Wilson's 95% score interval, which stays sound near 0% and 100%."""
    centre = (right + _Z_95**2 / 2) / (count + _Z_95**2)
    half = _Z_95 * math.sqrt(right * (count - right) / count + _Z_95**2 / 4) / (count + _Z_95**2)
    return max(0.0, centre - half), min(1.0, centre + half)

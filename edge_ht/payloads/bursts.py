"""A burst of samples, such as a second of vibration, as a few numbers."""

import math
from collections.abc import Sequence

import numpy as np

from edge_ht.payloads.limits import Rejected

BANDS = 8


def summarise(samples: Sequence[float | None]) -> dict[str, float]:
    """Describe the burst around its mean, so gravity or a converter's offset hides nothing.

    The bands are octaves: the last ends at half the sampling rate, and the first takes all that
    is below the second. Their energies add up to the square of `rms`. NaN stands for undefined.
    """
    try:
        signal = np.array(samples, dtype=np.float64)
    except OverflowError:
        raise Rejected("unsupported value") from None
    present = np.isfinite(signal)
    count = int(present.sum()) or math.nan
    with np.errstate(all="ignore"):
        mean = signal[present].sum() / count
        # A lost sample keeps its place, or every frequency would shift.
        wave = np.where(present, signal - mean, 0.0)
        squares = wave * wave
        variance = squares.sum() / count
        rms = np.sqrt(variance)
        peak = np.sqrt(squares.max()) if present.any() else math.nan
        power = np.abs(np.fft.rfft(wave)) ** 2 / (len(wave) * count)
        power[1 : (len(wave) + 1) // 2] *= 2  # these bins stand for their mirror images too
        upper_edges = 0.5 ** np.arange(BANDS, 1, -1)
        band_of_bin = np.searchsorted(upper_edges, np.fft.rfftfreq(len(wave)))
        summary = {
            "mean": mean,
            "rms": rms,
            "peak": peak,
            "crest": peak / rms,
            "kurtosis": (squares * squares).sum() / count / variance**2,
        }
        for band, energy in enumerate(np.bincount(band_of_bin, power, BANDS), start=1):
            summary[f"band{band}"] = energy
    return {name: float(value) for name, value in summary.items()}

"""Turn pixels of more than 8 bits into 8, by a rule under which like pictures come out alike."""

import math

import numpy as np

FULL_SCALES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
OUTLIER_SHARE = 0.001
"""So many values at each end, and at least one, do not count. They come out black or white."""
SAMPLE_PIXELS = 2**20


def to_eight_bits(values: np.ndarray) -> np.ndarray:
    """values: (height, width), or (height, width, 1, 3 or 4) with the alpha last."""
    colours = values[..., :3] if values.ndim == 3 else values
    step = sample_step(*values.shape[:2])
    window, result = window_of(colours[::step, ::step]), np.empty(values.shape, np.uint8)
    for top in range(0, len(values), n_rows := max(1, SAMPLE_PIXELS // values.shape[1])):
        result[top : top + n_rows] = scaled(values[top : top + n_rows], window)
    if values.shape[2:] == (4,):
        alpha = values[..., 3]
        result[..., 3] = scaled(alpha, (0, next((full for full in FULL_SCALES if not alpha.max() > full), alpha.max())))
    return result


def sample_step(height: int, width: int) -> int:
    """Every so many rows and columns are enough for `window_of`."""
    return math.ceil(math.sqrt(height * width / SAMPLE_PIXELS))


def scaled(values: np.ndarray, window: tuple[float, float]) -> np.ndarray:
    """As uint8, with the window's ends at black and white. What is not a number is black."""
    black, white = window
    levels = (values.astype(np.float64).clip(black, white) - black) * (255 / (white - black)) + 0.5
    return np.nan_to_num(levels).astype(np.uint8)


def window_of(sample: np.ndarray) -> tuple[float, float]:
    """The values that are to be black and white.

    A picture that fills a usual depth from near zero is shown at that depth, as a viewer shows it. One with a
    narrow range, or with negative values, is stretched over its own range. Between these cases the window moves
    gradually, so that a slightly brighter frame never jumps to another scale.
    """
    values = np.sort(sample[np.isfinite(sample)].astype(np.float64))
    if not values.size:
        return 0, 1
    n_outliers = math.ceil(OUTLIER_SHARE * values.size)
    if values.size > 2 * n_outliers and values[n_outliers] < values[-1 - n_outliers]:
        values = values[n_outliers:-n_outliers]
    low, high = float(values[0]), float(values[-1])
    # An 8-bit picture in a deeper type stays as it was. Small 16-bit values are a sensor's dark frame.
    for full in (1, 2**16 - 1) if sample.dtype.kind == "u" and sample.itemsize == 2 else (1, 255):
        levels = values * (255 / full)
        if low >= 0 and full / 256 < high <= full and np.abs(levels - levels.round()).max() < 1e-3:
            return 0, full
    if high <= 0 or low == high:
        return (low, high) if low < high else (0, _white_for(high) if high > 0 else 1)
    stretch = float(np.interp(low / (high - low), [-0.1, 0, 1, 3], [1, 0, 0, 1]))
    return stretch * low, stretch * high + (1 - stretch) * _white_for(high)


def _white_for(peak: float) -> float:
    """The full scale if the peak is in its upper half. Otherwise up to twice the peak, with no jump in between."""
    below = max((full for full in FULL_SCALES if full <= peak), default=0)
    above = min((full for full in FULL_SCALES if full >= peak), default=peak)
    return min(above, 2 * peak, peak * peak / below if below else math.inf)

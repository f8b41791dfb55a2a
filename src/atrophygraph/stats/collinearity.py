"""Find columns that other columns determine."""

import numpy as np

# Fraction of a column's variance that the others leave unexplained: over 1e-2 for real regions, under 1e-5 for a sum.
MIN_UNIQUE_VARIANCE = 1e-4
MIN_SPARE_ROWS = 10  # rows beyond the columns, without which a sum cannot be told from chance


def find_collinear_columns(values: np.ndarray) -> np.ndarray:
    """Mark the columns of the tightest linear relation in `values` (rows, columns), if there is one."""
    missing_mask = np.isnan(values)
    complete_rows = values[~missing_mask.any(axis=1)] if missing_mask.any() else values
    if len(complete_rows) < values.shape[1] + MIN_SPARE_ROWS:
        return _find_duplicate_columns(values, ~missing_mask)
    centered = complete_rows - complete_rows.mean(axis=0)
    products = centered.T @ centered
    scales = np.sqrt(products.diagonal()) + np.finfo(float).tiny ** 0.25
    correlation = products / scales / scales[:, None]
    np.fill_diagonal(correlation, 1 + 1e-12)
    precision = np.linalg.inv(correlation)
    inflation = np.abs(precision.diagonal())
    if inflation.max() * MIN_UNIQUE_VARIANCE * (1 - len(scales) / len(centered)) < 1:
        return np.zeros(len(scales), dtype=bool)
    weights = np.abs(precision[inflation.argmax()])
    return (weights > 1e-3 * weights.max()) & (inflation > 1e-4 * inflation.max()) & (inflation > 100)


def _find_duplicate_columns(values: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Mark the first two columns that are perfectly correlated where both are known."""
    indicators = is_known.astype(float)
    centered = np.where(is_known, values - np.nansum(values, axis=0) / indicators.sum(axis=0).clip(1), 0)
    centered /= np.abs(centered).max(axis=0).clip(np.finfo(float).tiny)
    shared_counts = np.maximum(indicators.T @ indicators, 1)
    sums = centered.T @ indicators
    variances = (centered**2).T @ indicators - sums**2 / shared_counts
    covariances = centered.T @ centered - sums * sums.T / shared_counts
    products = variances * variances.T
    is_same = (covariances**2 > (1 - MIN_UNIQUE_VARIANCE / 10) * products) & (products > 0)
    is_duplicate = np.zeros(values.shape[1], dtype=bool)
    is_duplicate[np.argwhere(np.triu(is_same & (shared_counts >= MIN_SPARE_ROWS), 1))[:1].ravel()] = True
    return is_duplicate

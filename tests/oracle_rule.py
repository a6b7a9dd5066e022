"""The test of each pair, naively on dense matrices. Nothing here is shared with the product."""

import numpy as np
import pandas as pd
import scipy.fft
import scipy.special
import scipy.stats

import oracle


def student(r, rows):
    with np.errstate(all="ignore"):
        return np.nan_to_num(scipy.stats.beta(0.5, rows / 2 - 1).sf(abs(r).clip(0, 1) ** 2), nan=1)


def standard(x):
    return (x - np.nanmean(x, axis=0)) / np.nanstd(x, axis=0)


def normal_scores(x):
    """Quantiles are rounded to those that complete data can have."""
    halves = 2 * (len(x) + 1)
    quantiles = pd.DataFrame(x).rank().to_numpy() * (halves / 2 / (1 + np.isfinite(x).sum(axis=0)))
    return scipy.special.ndtri(np.floor(2 * quantiles + 0.5) / halves)


def shapes(z):
    skewness, kurtosis, count = np.nanmean(z**3, axis=0), np.nanmean(z**4, axis=0), np.isfinite(z).sum(axis=0)
    return np.sqrt((np.maximum(skewness**2, kurtosis - 3) - np.sqrt(24 / count)).clip(0))


def memory(z):
    power = scipy.fft.dct(z / np.sqrt(len(z)), axis=0, norm="ortho") ** 2
    colour = (len(z) - 1) * (power**2).sum(axis=0) / 3
    return np.minimum((len(z) - 1) * power.T @ power, np.outer(colour, colour)).clip(1)


def hold_lengths(x):
    near, far = (((x[lag:] != x[:-lag]).sum(axis=0) + 1) / (len(x) - lag + 1) for lag in (1, len(x) // 3))
    return (far / near).clip(1)


def atoms(z):
    z = z[np.isfinite(z)]
    groups = pd.Series(z).groupby(np.minimum((z - z.min()) * (24 / np.ptp(z)), 23).astype(int))
    return groups.mean().to_numpy(), groups.size().to_numpy() / len(z)


def chernoff_rate(first, second, met, product):
    """Each value of `first` meets a random one of `second` with the chance `met`, and else a missing one."""
    (x, x_shares), (y, y_shares) = first, second
    rest, tilts = max(0, 1 - (x_shares @ x**2) * (y_shares @ y**2)), np.linspace(0, 30, 41)
    for _ in range(6):
        s = np.sign(product) * tilts
        exponents = s[:, None, None] * np.outer(x, [*y, 0])
        cumulant = scipy.special.logsumexp(exponents, b=[*met * y_shares, 1 - met], axis=2) @ x_shares / met
        best = (rates := s * product - cumulant - rest * s * s / 2).argmax()
        tilts = np.linspace(tilts[max(best - 1, 0)], tilts[min(best + 1, 40)], 41)
    return rates.max()


def pairwise(x, min_overlap):
    """r and the shared rows. pandas is slow, so it is kept for missing values."""
    if np.isfinite(x).all():
        return np.atleast_2d(np.corrcoef(x.T)), np.full((x.shape[1],) * 2, float(len(x)))
    return pd.DataFrame(x).corr(min_periods=min_overlap).to_numpy(), np.isfinite(x).T @ (1.0 * np.isfinite(x))


def view_p_values(z, worth_of, with_bound, most, min_overlap):
    """`worth_of` takes the pairs' shared rows. Those p-values that are above `most` may be too large."""
    r, shared = pairwise(z, min_overlap)
    r, count, both = np.nan_to_num(r).clip(-1 + 1e-7, 1 - 1e-7), shared.diagonal(), np.outer(shapes(z), shapes(z))
    skewed, worth = both * abs(r) >= 0.5, worth_of(shared)
    with np.errstate(all="ignore"):
        kept = np.where(skewed, np.nan_to_num(z).T @ np.nan_to_num(z) / shared / r, 1).clip(1e-9, 1)
        size = abs(r) * np.minimum(1, 1.25 * kept)
        u = (both * size * np.minimum(1 / kept, 1.25)).astype(np.longdouble)
        p = student(np.where(u > 1e-6, size * np.sqrt(2 * ((1 + u) * np.log1p(u) - u)) / u, size).astype(float), worth)
    points, plain = [atoms(column) for column in z.T] if with_bound else None, student(r, worth)
    for i, j in np.argwhere(np.triu(skewed & (plain <= most) & with_bound, 1)):
        rates = [
            chernoff_rate(points[a], points[b], shared[i, j] / count[a], r[i, j] * kept[i, j])
            for a, b in ((i, j), (j, i))
        ]
        p[i, j] = min(p[i, j], max(plain[i, j], 2 * np.exp(-max(rates) * worth[i, j])))
    return p


def p_values(x, most, effective_n=None, ordered=False, cycle=1, min_overlap=3):
    """The upper triangle, for usable variables. Without an `effective_n` they must be complete."""
    n, views = len(x), [(standard(x), False), (standard(normal_scores(x)), True)]
    free, holds = n - cycle * ordered, np.minimum.outer(hold_lengths(x), hold_lengths(x))
    if ordered:
        design = np.column_stack([np.arange(n), np.eye(cycle)[np.arange(n) % cycle]])
        views = [(standard(oracle.residuals(z, design)), scores) for z, scores in views]
        views += [(standard(z[1:] - z[:-1] * (z[1:] * z[:-1]).sum(axis=0) / n), scores) for z, scores in views]

    def worth_in(z):
        if effective_n:
            return lambda shared: shared * effective_n / n
        tails = max(1, len(z) / oracle.effective_n(z, ordered=False))
        if not ordered:
            return lambda shared: shared / tails
        return lambda shared: np.minimum((len(z) - n + free) / tails / memory(z), len(z) / holds)

    first, *later = (view_p_values(z, worth_in(z), scores, most, min_overlap) for z, scores in views)
    return np.minimum(first, 3 * np.min(later, axis=0))


def edges(x, rule, level, run_effective_n, min_overlap=3, **how):
    """Under "fwer" or "fdr". No p-value is below that of its r on the run's effective n, which gives t."""
    used = np.flatnonzero(oracle.usable(x))
    r, (i, j) = pairwise(x[:, used], min_overlap)[0], np.triu_indices(len(used), 1)
    p = student(r, np.array(run_effective_n))[i, j]

    def passing(p):
        return p <= level / len(p) if rule == "fwer" else scipy.stats.false_discovery_control(p) <= level

    most = level * max(1, passing(p).sum() * (rule == "fdr")) / len(p)
    found = passing(np.maximum(p, p_values(x[:, used], most, min_overlap=min_overlap, **how)[i, j]).clip(0, 1))
    return used[i[found]], used[j[found]], r[i, j][found]

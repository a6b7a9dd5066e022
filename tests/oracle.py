"""The definitions, computed naively on dense matrices. Nothing here is shared with the product."""

import numpy as np
import pandas as pd
import scipy.stats


def usable(x):
    x = np.asarray(x, float)
    return np.fmin.reduce(x) < np.fmax.reduce(x)


def covariance(x):
    """With the divisor n, and zeros for the skipped variables."""
    return np.atleast_2d(np.cov(np.where(usable(x), np.asarray(x, float), 0), rowvar=False, bias=True))


def correlation(x):
    s = covariance(x)
    deviation = np.where(usable(x), np.sqrt(s.diagonal()), np.nan)
    return (s / deviation / deviation[:, None]).clip(-1, 1)


def edges_of(r, strength, t):
    i, j = np.nonzero(np.triu(strength >= t - 1e-12, 1))
    return i, j, r[i, j]


def edges(x, t):
    r = correlation(x)
    return edges_of(r, abs(r), t)


def pairwise(x, min_overlap):
    """r, s (0 for a pair with no value) and the overlaps."""
    frame, present = pd.DataFrame(x), 1.0 * ~np.isnan(x)
    overlap = present.T @ present
    s = frame.cov(min_periods=min_overlap).fillna(0).to_numpy() * (overlap - 1) / overlap.clip(1)
    np.fill_diagonal(s, frame.var(ddof=0).fillna(0))
    return frame.corr(min_periods=min_overlap).to_numpy(), s, overlap


def filled(x):
    frame = pd.DataFrame(x)
    return ((frame - frame.mean()) / frame.notna().mean()).fillna(0).to_numpy() * usable(x)


def residuals(x, design):
    """Each variable less its own least-squares fit."""
    out = np.array(x, float)
    for y in out.T:
        rows = ~np.isnan(y)
        y[rows] -= design[rows] @ np.linalg.lstsq(design[rows], y[rows])[0]
    return out


FAR = 10**9


def lags(p, contigs=None):
    lag = abs(np.arange(p) - np.arange(p)[:, None])
    return lag if contigs is None else np.where(np.asarray(contigs) == np.asarray(contigs)[:, None], lag, FAR)


def kilometres(latitude, longitude):
    """By Vincenty's formula for a sphere."""
    lat, turn = np.radians(latitude), np.radians(np.subtract.outer(longitude, longitude))
    sin, cos = np.sin(lat), np.cos(lat)
    across = np.hypot(cos * np.sin(turn), np.outer(cos, sin) - np.outer(sin, cos) * np.cos(turn))
    return 6371.0088 * np.arctan2(across, np.outer(sin, sin) + np.outer(cos, cos) * np.cos(turn))


def weights(lag, tau, taper="band"):
    if taper == "gaspari-cohn":
        z = np.clip(2 * lag / tau, 1e-30, 2)
        outer = (2 - z) ** 4 * (z * z + 2 * z - 0.5) / (12 * z)
        return np.where(z < 1, np.polyval([-1 / 4, 1 / 2, 5 / 8, -5 / 3, 0, 1], z), outer)
    if taper == "linear" and lag.dtype.kind == "f":
        return np.clip(2 - 2 * lag / tau, 0, 1)
    if taper == "band" or tau == 1:
        return 1.0 * (lag < tau)
    return np.minimum(np.maximum(tau - lag, 0) / (tau // 2), 1)


def sure_of(squares, products, w, n, c):
    """Li and Zou's equation 5, for arrays of squared covariances, products of variances and weights."""
    gamma = n / (n - 1)
    variance = (n * (n - 3) / (n - 1) * squares + n * products) / ((n + 1) * (n - 2))
    return np.sum((gamma - w) ** 2 * squares + (c * w - gamma) * variance)


def lag_sums(x, lag=None):
    """Pairs that are FAR apart come last."""
    s = covariance(x)
    lag = lags(len(s)).ravel() if lag is None else np.unique(lag, return_inverse=True)[1].ravel()
    return np.bincount(lag, (s**2).ravel()), np.bincount(lag, np.outer(s.diagonal(), s.diagonal()).ravel())


def sure_curve(x, c=2.0, taper="band", n=None, lag=None):
    """At each tau from 1 to the one that takes in every lag."""
    squares, products = lag_sums(x, lag)
    steps = np.arange(len(squares)) if lag is None else np.unique(lag)
    taus = steps[steps < FAR] + 1
    return np.array([sure_of(squares, products, weights(steps, tau, taper), n or len(x), c) for tau in taus])


def effective_n(x, ordered=True):
    """Before the rules that bound it."""
    z, n = scipy.stats.zscore(np.asarray(x, float)[:, usable(x)]), len(x)
    tails = np.mean(np.mean(z * z, axis=1) ** 2) / (1 + 2 * np.mean(covariance(z) ** 2))
    rhos = [np.vdot(z[k:], z[:-k]) / z.size for k in range(1, n // 4)] if ordered else []
    positive = next((k for k, rho in enumerate(rhos) if rho <= 0), len(rhos))
    return n / tails / (1 + 2 * sum(rho**2 for rho in rhos[:positive]))


def student_threshold(n, two_sided_tail):
    t = scipy.stats.t(n - 2).isf(two_sided_tail / 2)
    return t / np.hypot(t, np.sqrt(n - 2))


def scores(x, name):
    """The matrix that is estimated, and the sizes that are compared with the threshold. Both are 0 for a constant."""
    s = covariance(x)
    if name == "correlation":
        return (r := np.nan_to_num(correlation(x))), abs(r)
    if name == "covariance":
        return s, abs(s)
    z = np.where(usable(x), x - x.mean(axis=0), 0)
    theta = np.array([np.var(z * column[:, None], axis=0) for column in z.T])
    with np.errstate(all="ignore"):
        return s, np.nan_to_num(abs(s) / np.sqrt(theta * np.log(len(s)) / len(x)))


def cv_curve(x, thresholds, held_out, name="correlation"):
    upper, losses = np.triu_indices(x.shape[1], 1), []
    for rows in held_out:
        (first, size), (second, _) = scores(np.delete(x, rows, axis=0), name), scores(x[rows], name)
        first, size, second = first[upper], size[upper], second[upper]
        losses.append([2 * np.sum((first * (size > t + 1e-12) - second) ** 2) for t in thresholds])
    return np.mean(losses, axis=0)


def sure_by_distance(x, distances, taus, n, c=2.0, taper="band", alpha=0):
    s = covariance(x)
    squares, products = s**2, np.outer(s.diagonal(), s.diagonal())
    return np.array(
        [sure_of(squares, products, alpha + (1 - alpha) * weights(distances, tau, taper), n, c) for tau in taus]
    )

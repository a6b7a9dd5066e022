"""The mean and the variance of SURE_c for Gaussian data and the band taper, from the true covariance."""

import numpy as np


def lags(p):
    return abs(np.arange(p) - np.arange(p)[:, None])


def _constants(n):
    return n / (n - 1), n * (n - 3) / ((n - 1) * (n - 2) * (n + 1)), n / ((n + 1) * (n - 2))


def risk(sigma, n, c):
    """R_c at τ = 1 … p. R_2 is the mean squared Frobenius loss."""
    gamma, a, b = _constants(n)
    lag = lags(len(sigma)).ravel()
    squares, products = (np.bincount(lag, m.ravel()) for m in (sigma**2, np.outer(np.diag(sigma), np.diag(sigma))))
    mean_a = (n - 1) / n * (squares + products / n)
    mean_b = (n - 1) / n**2 * ((n - 1) * products + 2 * squares)
    noise = a * mean_a + b * mean_b
    return np.sum(gamma**2 * mean_a - gamma * noise) + np.cumsum((1 - 2 * gamma) * mean_a + c * noise)


def variance(sigma, n, c, tau):
    """Var_n, Li and Zou's equation 10."""
    gamma, a, b = _constants(n)
    inside = 1.0 * (lags(len(sigma)) < tau)
    outside_a, step = gamma**2 - a * gamma, 1 - 2 * gamma + a * c
    big_a = outside_a + step * inside
    big_b = big_a + b * (n - 1) * (c * inside - gamma)

    # Σ A_ij A_st σ_is σ_js σ_it σ_jt has p⁴ terms, but A is a constant plus a band.
    gram = (sigma @ sigma) ** 2
    crossed = outside_a**2 * gram.sum() + 2 * outside_a * step * np.vdot(inside, gram)
    for k in range(tau):
        pairs = sigma[k:] * sigma[: len(sigma) - k]
        crossed += step**2 * (2 if k else 1) * np.vdot(pairs @ inside, pairs)

    square, u, m = sigma**2, big_b @ np.diag(sigma), big_a * sigma
    first, second = big_a @ square, m @ sigma
    total = 8 * (u @ square @ u) + 4 * (n - 1) * (np.vdot(first, first.T) + crossed)
    total += 8 * (n - 2) ** 2 * np.vdot(second, second.T) + 16 * (n - 2) * (u @ np.diag(sigma @ second))
    return total * (n - 2) / n**4

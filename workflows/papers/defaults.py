"""What the effective n and the discount for skewed variables do on data that break the papers' assumptions."""

from functools import partial

import numpy as np
from study import ONE_THREAD, autoregressive, samples

import streamcov

ROWS = {
    "independent Gaussian": lambda x, rng: x,
    "AR(1), φ = 0.8": lambda x, rng: autoregressive(x, 0.8),
    "AR(1), φ = 0.9": lambda x, rng: autoregressive(x, 0.9),
    "multivariate t, 5 degrees of freedom": lambda x, rng: x / np.sqrt(rng.chisquare(5, (len(x), 1)) / 5),
}
SHAPE = (200, 2000)
VARIABLES = {
    "Gaussian": lambda rng: rng.standard_normal(SHAPE),
    "rare alleles": lambda rng: rng.binomial(2, 0.01, SHAPE),
    "a sequencing spectrum": lambda rng: rng.binomial(2, np.exp(rng.uniform(-6, -0.7, SHAPE[1])), SHAPE),
    "sparse counts": lambda rng: rng.negative_binomial(0.1, 0.4, SHAPE),
    "rainfall": lambda rng: rng.gamma(0.6, 5, SHAPE) * (rng.random(SHAPE) < 0.25),
    "lognormal": lambda rng: rng.lognormal(0, 1.2, SHAPE),
    "t, 3 degrees of freedom": lambda rng: rng.standard_t(3, SHAPE),
}


def _bandwidths(kind, numbered):
    x = ROWS[kind](numbered[1], np.random.default_rng(numbered[0]))
    auto, plain = (
        streamcov.banded_covariance(x, effective_n=n, no_estimate=True, **ONE_THREAD) for n in ("auto", "iid")
    )
    return auto.effective_n, plain.tau, auto.tau


def _false_edges(kind, seed):
    graph = streamcov.correlation_graph(VARIABLES[kind](np.random.default_rng(seed)), **ONE_THREAD)
    return graph.n_edges + graph.summary["not_significant"], graph.n_edges


def report(study):
    study.say("# The defaults")
    runs, rows = study.fewer_runs, []
    data = list(enumerate(samples("li-zou-3", 250, 500, runs)))
    for kind in ROWS:
        effective, plain, auto = np.transpose(study.each(partial(_bandwidths, kind), data))
        study.check(f"the effective n, {kind}", (auto == 5).all())
        rows.append(
            {"rows": kind, "effective n": round(effective.mean()), "median τ with n": np.median(plain)}
            | {"τ = 5 with the effective n": f"{(auto == 5).sum()} of {runs}"}
        )
    study.table("The effective n: Model 3, n = 250, p = 500, true τ = 5", rows)
    rows = []
    for kind in VARIABLES:
        plain, discounted = np.mean(study.each(partial(_false_edges, kind), range(runs)), axis=0)
        study.check(f"false edges, {kind}", discounted <= 0.05 + 3 * np.sqrt(0.05 / runs))
        rows.append({"variables": kind, "by r alone": plain, "by default": discounted})
    study.table(f"Mean false edges among {SHAPE[1]:,} independent variables, n = {SHAPE[0]}", rows)

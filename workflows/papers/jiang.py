"""Jiang, "Covariance selection by thresholding the sample correlation matrix"."""

from functools import partial

import numpy as np
import pandas as pd
from study import ONE_THREAD, autoregressive, samples

import streamcov

N = 100
METHODS = {
    "TR": {},
    "TR, 10 random splits": {"splits": 10},
    "TS": {"score": "covariance"},
    "ATS": {"score": "adaptive"},
}
# Error1 and Error2 for each method in turn: means of 100 runs by dense arithmetic.
DENSE = {
    ("jiang-4.1", 50): ((46.6, 43.0), (48.3, 43.9), (60.2, 50.9), (79.6, 38.1)),
    ("jiang-4.1", 100): ((165.9, 183.4), (173.7, 172.3), (207.2, 201.2), (298.7, 143.5)),
    ("jiang-4.1", 200): ((731.7, 730.9), (714.9, 738.8), (867.8, 903.4), (1256.8, 612.5)),
    ("jiang-4.2", 50): ((2.7, 42.8), (2.8, 43.3), (17.1, 142.1), (1.3, 49.0)),
    ("jiang-4.2", 100): ((4.0, 117.3), (3.4, 117.9), (0.3, 404.4), (3.9, 127.4)),
    ("jiang-4.2", 200): ((6.1, 276.3), (5.8, 277.0), (0.1, 854.9), (7.0, 299.6)),
}
RECOVERY_N, RECOVERY_P, ORDER = 400, 200, np.sqrt(np.log(200) / 400)
MULTIPLES = (0.5, 1, 2, 3, 4, 5, 6)
CASES = {"independent rows": (0, 40), "AR(1) rows, φ = 0.5": (0.5, 40), "a single edge": (0, 1)}


def _errors(model, options, numbered):
    seed, x = numbered
    graph = streamcov.correlation_graph(x, threshold="cv", effective_n="iid", seed=seed, **options, **ONE_THREAD)
    true = np.triu(streamcov.true_covariance(model, x.shape[1]) != 0, 1)
    found = sum(true[batch["i"], batch["j"]].sum() for batch in graph.batches())
    false, missed = graph.n_edges - found, true.sum() - found
    return {"t": graph.threshold, "L1": 2 * abs(false - missed) / true.size, "Error1": false, "Error2": missed}


def _selection(study):
    rows = []
    for (model, p), expected in DENSE.items():
        data = list(enumerate(samples(model, N, p, study.runs, seed=p)))
        for (method, options), dense in zip(METHODS.items(), expected, strict=True):
            runs = pd.DataFrame(study.each(partial(_errors, model, options), data))
            total = runs["Error1"] + runs["Error2"]
            # Both sides are means of random runs, so the difference has the variance of both.
            z = (total.mean() - sum(dense)) / (total.std() * np.sqrt(1 / len(total) + 1 / 100))
            rows.append(
                {"model": model[-3:], "p": p, "method": method}
                | {name: runs[name].mean().round(4 if name == "L1" else 2) for name in runs}
                | {"dense": "{} / {}".format(*dense), "standard errors off": z.round(1)}
                | {"within 3": study.check(f"{model}, p = {p}, {method}", abs(z) <= 3)}
            )
    study.table(f"Models 4.1 and 4.2, n = {N}: L1 loss, false pairs (Error1) and missed pairs (Error2)", rows)


def _recovered(phi, edges, size, seed):
    """Half the least true |r| is the theorems' threshold. A single edge gets the best chance: the strongest pair."""
    x = np.random.default_rng([seed, edges]).standard_normal((RECOVERY_N, RECOVERY_P))
    x[:, edges : 2 * edges] = size * x[:, :edges] + np.sqrt(1 - size**2) * x[:, edges : 2 * edges]
    threshold = size / 2 if edges > 1 else "density:1e-9"
    found = streamcov.correlation_graph(
        autoregressive(x, phi), threshold=threshold, effective_n="iid", **ONE_THREAD
    ).edges
    return found["i"].tolist() == list(range(edges)) and (found["j"] == found["i"] + edges).all()


def _recovery(study):
    shares = pd.DataFrame(
        {
            name: [
                np.mean(study.each(partial(_recovered, *case, k * ORDER), range(study.fewer_runs))) for k in MULTIPLES
            ]
            for name, case in CASES.items()
        },
        pd.Index(MULTIPLES, name="least true r / √(log p / n)"),
    )
    title = f"Theorems 1 to 3: the share of runs with exactly the true graph, n = {RECOVERY_N}, p = {RECOVERY_P}"
    study.table(title, shares.reset_index())
    study.check("exact recovery", (shares.iloc[-1] >= 0.95).all() and (shares.iloc[0] <= 0.05).all())
    study.figure("recovery", lambda ax: shares.plot(ax=ax, marker="o", ylabel="share of exact recoveries"))


def report(study):
    study.say("# Jiang")
    _selection(study)
    _recovery(study)

"""Li and Zou, "SURE information criteria for large covariance matrix estimation and their asymptotic properties"."""

from functools import partial

import numpy as np
import pandas as pd
import scipy.stats
import theory
from study import ONE_THREAD, samples

import streamcov

N, P, TRUE_TAU = 250, 500, 5
LEAST_RISKS = {("li-zou-1", 0.5): 30.16, ("li-zou-1", 0.1): 58.83, ("li-zou-2", 0.95): 275.06, ("li-zou-2", 0.5): 22.37}
SIZES = (50, 100, 200, 400, 800)


def _name(model, parameter):
    return f"Model {model[-1]}, {'α' if model[-1] == '1' else 'ρ'} = {parameter}"


def _tuned(model, parameter, x):
    band = streamcov.banded_covariance(x, effective_n="iid", all_tau=True, **ONE_THREAD)
    sigma = streamcov.true_covariance(model, x.shape[1], parameter)
    best = theory.risk(sigma, len(x), 2).argmin() + 1
    loss = np.sum((band.to_sparse().toarray() - sigma) ** 2)
    excess = loss - np.sum((np.cov(x.T, bias=True) * (theory.lags(len(sigma)) < best) - sigma) ** 2)
    curves = {name: band.curves[f"sure_{name}"].values for name in ("aic", "bic")}
    return {"tau": band.tau, "tau_bic": band.tau_bic, "loss": loss, "excess": excess} | curves


def _chosen(x):
    band = streamcov.banded_covariance(x, effective_n="iid", no_estimate=True, **ONE_THREAD)
    return band.tau_aic, band.tau_bic


def _runs(study, model, parameter, n, p, runs):
    return pd.DataFrame(study.each(partial(_tuned, model, parameter), samples(model, n, p, runs, parameter)))


def _table_one(study):
    risks, tuning, laws, scores = [], [], [], {}
    for (model, parameter), published in LEAST_RISKS.items():
        name, sigma = _name(model, parameter), streamcov.true_covariance(model, P, parameter)
        runs, risk = _runs(study, model, parameter, N, P, study.runs), theory.risk(sigma, N, 2)
        best, best_bic = risk.argmin() + 1, theory.risk(sigma, N, np.log(N)).argmin() + 1
        paired = risk.min() + runs["excess"]
        holds = round(risk.min(), 2) == published and abs(paired.mean() / published - 1) <= 0.02
        risks.append(
            {"model": name, "published": published, "least risk": risk.min(), "at τ": best}
            | {"mean loss": runs["loss"].mean(), "s.e.": round(runs["loss"].sem(), 2)}
            | {"paired mean loss": paired.mean(), "its s.e.": round(paired.sem(), 2)}
            | {"within 2%": study.check(f"Table I, {name}", holds)}
        )
        tuning.append(
            {"model": name, "τ₀": best, "mean τ": runs["tau"].mean()}
            | {"within log n of τ₀": (abs(runs["tau"] - best) <= np.log(N)).mean()}
            | {"loss / least risk": round(paired.mean() / risk.min(), 3), "τ₀ for c = log n": best_bic}
            | {"its τ within 1": (abs(runs["tau_bic"] - best_bic) <= 1).mean()}
        )
        for label, c, column, tau in (("2", 2, "aic", best), ("log n", np.log(N), "bic", best_bic)):
            mean, spread = theory.risk(sigma, N, c)[tau - 1], np.sqrt(theory.variance(sigma, N, c, tau))
            z = scores[name, label] = (np.stack(runs[column])[:, tau - 1] - mean) / spread
            normal = scipy.stats.kstest(z, "norm").pvalue > 0.001
            laws.append(
                {"model": name, "c": label, "τ": tau, "R_c": mean, "√Var_n": spread}
                | {"mean z": z.mean().round(2), "s.d. of z": z.std(ddof=1).round(2)}
                | {"normal (KS, 0.1%)": study.check(f"normality, {name}, c = {label}", normal)}
            )
    study.table(f"Table I: the least risk and the loss of the tuned band, n = {N}, p = {P}", risks)
    study.say(
        "The plain mean is too noisy to judge 2% by. The paired mean estimates the same thing: it is the least risk, "
        "plus the mean of each run's loss less its loss at the best τ. For ρ = 0.95 the method's own excess is 2.0%, "
        "so that row falls on either side of the limit by chance."
    )
    study.say("The printed table swaps the labels α = 0.5 and α = 0.1. Here each figure stands with its own α.")
    study.table("Theorems 1 and 2: z = (SURE_c − R_c) / √Var_n", laws)
    study.figure("normality", partial(_draw_normality, scores), 2)
    pooled = abs(np.concatenate(list(scores.values())))
    tails = [
        {"λ": k, "share with z beyond ±λ": (pooled >= k).mean(), "normal law": 2 * scipy.stats.norm.sf(k)}
        for k in (1, 2, 3, 4)
    ]
    study.table("Theorem 3: SURE's concentration about R_c", tails)
    study.table("Theorems 5 and 7: the tuned τ against the best one, as shares of the runs", tuning)


def _draw_normality(scores, axes):
    for ax, c in zip(axes, ("2", "log n"), strict=True):
        for (name, label), z in scores.items():
            if label == c:
                ax.plot(*scipy.stats.probplot(z, fit=False), ".", label=name)
        ax.axline((0, 0), slope=1, color="black", linewidth=0.8)
        ax.set(title=f"c = {c}", xlabel="normal quantile", ylabel="standardised SURE")
    axes[0].legend(fontsize=8)


def _rate(study):
    rows = []
    for alpha in (0.1, 0.5):
        for n in SIZES:
            loss = _runs(study, "li-zou-1", alpha, n, SIZES[-1], max(2, study.runs // 20))["loss"].mean()
            rows.append(
                {"α": alpha, "n": n, "loss": loss, "rate": SIZES[-1] * n ** -((2 * alpha + 1) / (2 * alpha + 2))}
            )
    table = pd.DataFrame(rows).assign(ratio=lambda t: t["loss"] / t["rate"])
    study.table(f"Theorem 4: the loss against the minimax rate p n^(−(2α+1)/(2α+2)), Model 1, p = {SIZES[-1]}", table)
    study.check("the minimax rate", all(own.max() < 1.5 * own.min() for _, own in table.groupby("α")["ratio"]))

    def draw(ax):
        for alpha, rows in table.groupby("α"):
            (points,) = ax.loglog(rows["n"], rows["loss"], "o", label=f"α = {alpha}")
            ax.loglog(rows["n"], rows["rate"] * rows["ratio"].mean(), color=points.get_color())
        ax.set(xlabel="n", ylabel="squared Frobenius loss", title="Lines have the minimax slope")
        ax.legend()

    study.figure("rate", draw)


def _table_two(study):
    rows = []
    for p in (500, 1000):
        aic, bic = np.transpose(study.each(_chosen, samples("li-zou-3", N, p, study.runs)))
        near = (aic >= TRUE_TAU) & (aic <= TRUE_TAU + np.log(N))
        rows.append(
            {
                "p": p,
                "runs": study.runs,
                "c = 2: τ = 5": (aic == TRUE_TAU).sum(),
                "c = 2: 5 ≤ τ ≤ 5 + log n": near.sum(),
            }
            | {"c = log n: τ = 5": (bic == TRUE_TAU).sum()}
            | {"as published": study.check(f"Table II, p = {p}", near.all() and (bic == TRUE_TAU).all())}
        )
    study.table(f"Table II, and Theorems 6 and 8: recovery of the bandwidth 5, Model 3, n = {N}", rows)


def report(study):
    study.say("# Li and Zou")
    _table_one(study)
    _rate(study)
    _table_two(study)

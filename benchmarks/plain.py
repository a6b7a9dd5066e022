"""What a user would write for the jobs that baseline.py lacks: python plain.py JOB ARGUMENT...

Each holds its data in memory, works in float32 on all cores where it can, and prints one JSON line.
"""

import numpy as np
import zarr
from baseline import TILE, each, main


def load(store):
    return zarr.open_array(store, path="x", mode="r")[:]


def unit(x):
    z = np.ascontiguousarray((x - x.mean(axis=0)).T)
    return z / np.linalg.norm(z, axis=1, keepdims=True).clip(1e-30)


def tiles(p, job):
    """The results of ``job(left, right, upper)`` over one triangle. `upper` blanks what is not above the diagonal."""

    def strip(i):
        upper = lambda j: (lambda tile: np.triu(tile, 1)) if i == j else (lambda tile: tile)  # noqa: E731
        return [job(slice(i, i + TILE), slice(j, j + TILE), upper(j)) for j in range(i, p, TILE)]

    return [found for results in each(strip, range(0, p, TILE)) for found in results]


def reaching(p, scores, t):
    """The sizes of at least t."""

    def job(left, right, upper):
        size = abs(upper(scores(left, right))).ravel()
        return size[np.flatnonzero(size >= t)]

    return np.concatenate(tiles(p, job))


def missing_values(store, t):
    """Each pair uses the rows that both of its variables have."""
    x = load(store)
    z, m = np.ascontiguousarray(np.nan_to_num(x - np.nanmean(x, axis=0)).T), np.isfinite(x).T.astype("f4", order="C")
    squares = z * z

    def r(a, b):
        n, u, v = m[a] @ m[b].T, z[a] @ m[b].T, m[a] @ z[b].T
        spread = (squares[a] @ m[b].T - u * u / n) * (m[a] @ squares[b].T - v * v / n)
        return (z[a] @ z[b].T - u * v / n) / np.sqrt(spread)

    return {"edges": len(reaching(len(z), r, float(t)))}


def pandas(store, t, method):
    import pandas as pd

    return {"edges": int(np.triu(abs(pd.DataFrame(load(store)).corr(method).to_numpy()) >= float(t), 1).sum())}


def statsmodels(store, t):
    from statsmodels.stats.correlation_tools import corr_thresholded

    r = corr_thresholded(np.ascontiguousarray(load(store).T), float(t), max_elt=5e7)
    return {"edges": int((r.row < r.col).sum())}


def dask(store, t):
    import dask.array as da

    x = da.from_zarr(store, component="x").rechunk({0: -1})
    return {"edges": int(((abs(da.corrcoef(x.T)) >= float(t)).sum().compute() - x.shape[1]) // 2)}


def faiss(store, t):
    from faiss import IndexFlatIP, normalize_L2

    x = load(store)
    z = np.ascontiguousarray((x - x.mean(axis=0)).T)
    normalize_L2(z)
    index = IndexFlatIP(z.shape[1])
    index.add(z)
    found = sum(len(index.range_search(sign * z, float(t))[2]) for sign in (1, -1))
    return {"edges": (found - len(z)) // 2}


def ranked(store, rule):
    """One pass keeps the pairs above a floor that a user knows to be low enough."""
    import scipy.special

    z, (name, level) = unit(load(store)), rule.split(":")
    (p, n), pairs = z.shape, len(z) * (len(z) - 1) // 2
    sizes = -np.sort(-reaching(p, lambda a, b: z[a] @ z[b].T, (3.1 if name == "density" else 4) / n**0.5))
    if name == "density":
        return {"edges": len(sizes[: round(float(level) * pairs)])}
    tails = scipy.special.betainc((n - 2) / 2, 0.5, 1 - sizes.astype(float) ** 2)
    return {"edges": int(np.flatnonzero(tails <= float(level) * np.arange(1, len(tails) + 1) / pairs)[-1] + 1)}


def cv(store):
    """Disjoint held-out sets, whose products add up to the whole, and a floor under the minimiser."""
    x = load(store)
    n, size = len(x), int(len(x) / np.log(len(x)))
    z, steps = unit(x), np.arange(0, 1.001, 0.005)
    sets = [np.ascontiguousarray(z[:, k : k + size]) for k in range(0, n - size + 1, size)]
    sums, squares = [own.sum(axis=1) for own in sets], [(own**2).sum(axis=1) for own in sets]
    training = [(1 - q - s * s / (n - size)) ** -0.5 for s, q in zip(sums, squares, strict=True)]
    held = [unit(own.T) for own in sets]

    def job(a, b, upper):
        whole, loss = z[a] @ z[b].T, np.zeros(len(steps) + 1)
        for own, s, scale, test in zip(sets, sums, training, held, strict=True):
            r = upper((whole - own[a] @ own[b].T - np.outer(s[a], s[b] / (n - size))) * np.outer(scale[a], scale[b]))
            i, j = np.divmod(np.flatnonzero(abs(r) >= 4 / n**0.5), r.shape[1])
            r, other = r[i, j], np.einsum("ij,ij->i", test[a][i], test[b][j])
            loss += np.bincount(steps.searchsorted(abs(r)), r * (r - 2 * other), len(loss))
        return loss

    t = steps[np.cumsum(sum(tiles(len(z), job))[::-1])[::-1][1:].argmin()]
    return {"threshold": t, "found": len(reaching(len(z), lambda a, b: z[a] @ z[b].T, t))}


def score(store, t, name):
    x = load(store)
    z = np.ascontiguousarray((x - x.mean(axis=0)).T) / np.float32(len(x) ** 0.5)
    squares, n, log_p = z * z, len(x), np.float32(np.log(len(z)))

    def adaptive(a, b):
        s = z[a] @ z[b].T
        return s / np.sqrt((squares[a] @ squares[b].T - s * s / n) * log_p)

    return {"edges": len(reaching(len(z), adaptive if name == "adaptive" else lambda a, b: z[a] @ z[b].T, float(t)))}


def read(path):
    """Each format by its own library."""
    if path.endswith(".zarr"):
        load(path)
    elif path.endswith(".npy"):
        np.load(path)
    elif path.endswith(".nc"):
        __import__("netCDF4").Dataset(path)["x"][:]
    elif path.endswith(".h5ad"):
        __import__("anndata").read_h5ad(path).to_df()
    elif path.endswith(".parquet"):
        __import__("pandas").read_parquet(path).to_numpy()
    else:
        import pyarrow.csv

        pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(block_size=2**26)).to_pandas().to_numpy()
    return {}


def export(out, path):
    """From the stored edges, by pandas and SciPy."""
    import pandas as pd
    import scipy.io
    import scipy.sparse

    edges = pd.read_parquet(f"{out}/edges")
    if path.endswith((".npz", ".mtx")):
        lower = scipy.sparse.coo_array((edges["r"], (edges["j"], edges["i"])), shape=[edges["j"].max() + 1] * 2)
        if path.endswith(".npz"):
            scipy.sparse.save_npz(path, lower + lower.T, compressed=False)
        else:
            scipy.io.mmwrite(path, lower, symmetry="symmetric")
    elif path.endswith(".parquet"):
        edges.to_parquet(path)
    else:
        edges.to_csv(path, sep="," if path.endswith(".csv") else "\t", index=False)
    return {}


if __name__ == "__main__":
    main(missing_values, pandas, statsmodels, dask, faiss, ranked, cv, score, read, export)

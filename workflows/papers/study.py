"""What the sections share: simulated runs, the pool of processes, and the output."""

import tempfile
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import scipy.signal
import zarr
from matplotlib.figure import Figure

import streamcov

ONE_THREAD = {"threads": 1, "quiet": True}  # the runs are what is parallel


def samples(model, n, p, runs, parameter=None, seed=0):
    """An array (runs, n, p) of independent data sets."""
    with tempfile.TemporaryDirectory() as folder:
        store = streamcov.simulate(model, runs * n, p, Path(folder) / "x.zarr", parameter, seed)
        return zarr.open_array(store, path="x", mode="r")[:].reshape(runs, n, p)


def autoregressive(x, phi):
    """Stationary rows with the same covariance between the variables."""
    start = x.copy()
    start[1:] *= (1 - phi**2) ** 0.5
    return scipy.signal.lfilter([1], [1, -phi], start, axis=0)


@dataclass
class Study:
    folder: Path
    runs: int
    pool: Executor
    checks: int = 0
    failed: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)

    @property
    def fewer_runs(self):
        return max(2, self.runs // 5)

    def each(self, job, items):
        return list(self.pool.map(job, items))

    def check(self, name, holds):
        self.checks += 1
        self.failed += [] if holds else [name]
        return "yes" if holds else "NO"

    def say(self, text):
        print(text, end="\n\n", flush=True)
        self.text.append(text)
        (self.folder / "tables.md").write_text("\n\n".join(self.text) + "\n")

    def table(self, title, rows):
        self.say(f"## {title}\n\n" + pd.DataFrame(rows).to_markdown(index=False, floatfmt=".5g"))

    def figure(self, name, draw, columns=1):
        figure = Figure(figsize=(4.2 * columns + 0.6, 3.8), layout="constrained")
        draw(figure.subplots(1, columns))
        figure.savefig(self.folder / f"{name}.png", dpi=120)
        self.say(f"![{name}]({name}.png)")

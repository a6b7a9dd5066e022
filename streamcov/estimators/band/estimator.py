"""The band as an estimator: chooses the bandwidth, and stores the estimate."""

import logging
from functools import partial

import numpy as np

from streamcov.estimators.band.bandwidth import choose_bandwidth
from streamcov.estimators.band.entries import EntryValues
from streamcov.estimators.band.plan import BINNING_COST, BandPlan
from streamcov.estimators.base import Findings, Forecast, Run, Target
from streamcov.options import Options
from streamcov.pairs.tile import Tile
from streamcov.pairs.window import Contigs
from streamcov.prepared.data import PreparedData
from streamcov.results.estimate import ENTRY_BYTES
from streamcov.results.report.plots import MOST_NAMED
from streamcov.runtime.execute import Task
from streamcov.runtime.resources import size_text
from streamcov.sources.locations import INDEX, Locations
from streamcov.sources.source import Source

LARGE_ESTIMATE, TIMES_INPUT = 2_000_000_000, 10  # one that is beyond both is most of a matrix that was not to be held
NEAR_PARTNERS = 3000  # that the search by distance computes for each variable, in a field of short range


def _why_not_stored(size: int, source: Source, run: Run) -> str | None:
    if run.options.no_estimate:
        return "--no-estimate was given"
    if size > run.output_bytes:
        return "that would pass --max-output"
    input_bytes = source.n * source.p * source.dtype.itemsize
    if not run.options.max_output and size > max(LARGE_ESTIMATE, TIMES_INPUT * input_bytes):
        return f"it is over {TIMES_INPUT} times the input, which only a --max-output allows"
    return None


class BandEstimator:
    name = "band"

    def staged_bytes(self, options: Options, itemsize: int) -> float:
        return 0

    def forecast(self, source: Source, locations: Locations | None, run: Run) -> Forecast:
        plan, options, p = BandPlan.of(run.plan, Contigs(source.contig_edges)), run.options, run.plan.p
        entries = None if locations or not options.tau else plan.contigs.n_pairs(int(options.tau))
        cost = min(plan.every_lag_cost, plan.certificate_cost(options.all_tau, options.tau))
        if locations:
            partners = p / 2 if options.all_tau else min(p / 2, NEAR_PARTNERS + 2 * plan.n)
            cost = 2 * p * partners * (plan.n + BINNING_COST)
        facts = {
            "unit": locations.unit if locations else INDEX,
            "route": "near tiles first" if locations else plan.route(options.all_tau, options.tau),
            "entries": entries,
            "bytes": entries and entries * ENTRY_BYTES,
            "bytes_per_lag": None if locations else p * ENTRY_BYTES,
        }
        return Forecast(facts, cost)

    def compute(self, data: PreparedData, run: Run, target: Target) -> Findings:
        variables, plan = data.variables, BandPlan.of(run.plan, Contigs(data.source.contig_edges))
        with run.timed(self.name):
            band = choose_bandwidth(data, target.earlier, run.options, plan, run.executor)
            curves, used = band.curves(), variables.used
        if band.taper.name != "band" and len(used) <= MOST_NAMED:  # the heat map cannot take the weights off again
            ((r, _),) = run.executor.run("Correlations", [Task(partial(data.correlations.tile, Tile.within(used)))])
            curves = curves.assign(r=(("row", "column"), r.clip(-1, 1)))
        size = band.n_entries * ENTRY_BYTES * (1 + variables.pairwise)
        if why := _why_not_stored(size, data.source, run):
            text = f"The band's estimate ({size_text(size)}) is not stored: {why}. Using it needs the input."
            run.note(text, logging.INFO if run.options.no_estimate else logging.WARNING)
        else:
            with run.timed("estimate"):
                deviations = variables.deviation()
                vectors = band.scaled.with_lengths(deviations)
                lengths = data.workspace.table(deviations * np.sqrt(variables.count))
                band.source.write_estimate(
                    EntryValues(vectors, data.correlations, lengths, plan.backend, band.tau, band.taper, target.result)
                )
        afresh = "the band had no certificate to carry over" if target.earlier and not band.carried_over else None
        return Findings({"band": band.summary(estimate_stored=not why)}, curves, why_afresh=afresh)

import dataclasses
import math

import pytest

from streamcov.estimators.band.plan import BandPlan


@pytest.fixture
def force(monkeypatch):
    """Takes a route to the lag sums whatever it costs, with blocks so narrow that small inputs have many levels."""

    def use(route, block_width=8):
        of = BandPlan.of.__func__
        narrow = classmethod(lambda *given: dataclasses.replace(of(*given), block_width=block_width))
        monkeypatch.setattr(BandPlan, "of", narrow)
        monkeypatch.setattr(BandPlan, "route", lambda *_: route)
        monkeypatch.setattr(BandPlan, "is_worth_every_lag", staticmethod(lambda *_: route != "certificate"))
        if route != "fft":
            monkeypatch.setattr(BandPlan, "fft_cost", math.inf)

    return use

import dataclasses
import math
import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, Phase, settings

from streamcov.cli import main
from streamcov.estimators.band.plan import BandPlan

# Shrinking a failure would take many minutes.
settings.register_profile(
    "seeded",
    derandomize=True,
    phases=[Phase.explicit, Phase.generate],
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("samples")


@pytest.fixture(scope="session")
def data_folder():
    if "STREAMCOV_DATA" not in os.environ:
        pytest.skip("STREAMCOV_DATA does not name the folder of real files")
    return Path(os.environ["STREAMCOV_DATA"])


@pytest.fixture
def cli():
    """Runs the command line in this process, and checks its exit code."""

    def invoke(*arguments, code=0):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke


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


@pytest.fixture(autouse=True)
def reports_only_where_tested(request, monkeypatch):
    """Drawing takes longer than most tests' runs."""
    if request.path.name not in ("test_report.py", "test_out.py", "test_safety.py", "test_deployment.py"):
        monkeypatch.setattr("streamcov.Result.report", lambda *_: None)

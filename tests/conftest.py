import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from streamcov.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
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

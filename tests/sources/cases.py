"""Keeps a few cases of a long list in the quick suite."""

import pytest


def slow_but(cases, *quick):
    assert all(case in cases for case in quick)
    return [case if case in quick else pytest.param(case, marks=pytest.mark.slow) for case in cases]

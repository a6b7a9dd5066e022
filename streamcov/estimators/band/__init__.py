"""The banded covariance of Li and Zou, and the search for its bandwidth."""

"""The banded covariance of Li and Zou, and the search for its bandwidth.

`estimator` is the entry. `bandwidth` chooses τ, for which `search` asks a LagSource for sums by lag until `sure` has a
proven minimum. The two sources are in `by_index` and `by_distance`. Each also stores the estimate's `entries`.
"""

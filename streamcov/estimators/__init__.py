"""What is computed from the prepared data. Each estimator has the interface in `base`."""

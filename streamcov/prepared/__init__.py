"""From a Source to `PreparedData`, which is all that the estimators see of an input."""

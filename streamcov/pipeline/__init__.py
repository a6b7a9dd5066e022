"""One run: claim OUT, open, plan, stage, prepare, run each estimator, publish."""

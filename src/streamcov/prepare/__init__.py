"""Staging: from a Source to prepared variables, which is all that the estimators see."""

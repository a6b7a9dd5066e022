"""Exact float64 products of standardised variables, in the shapes that the band needs."""

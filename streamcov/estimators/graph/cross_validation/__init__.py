"""Jiang's choice of the threshold by held-out rows."""

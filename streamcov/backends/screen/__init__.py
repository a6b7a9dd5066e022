"""Fast, inexact products of unit vectors, with bounds on their errors."""

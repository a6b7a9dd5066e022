"""Fast, inexact products that rule pairs out. No screen can rule out an edge."""

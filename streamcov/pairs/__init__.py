"""Which pairs of variables there are, and the tiles that they are computed in."""

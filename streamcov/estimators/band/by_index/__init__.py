"""The band where a lag is a difference of positions within a contig."""

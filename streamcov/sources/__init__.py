"""One small module for each format, behind one Source."""

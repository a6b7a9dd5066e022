"""Arrays in, arrays out: no I/O, labels or Dask."""

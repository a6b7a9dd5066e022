"""Planning, staging and running tasks. Only this package uses the schedulers of Dask."""

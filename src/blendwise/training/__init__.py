"""The whole fit: its settings, its stages, and the jobs that run on local cores or Dask."""

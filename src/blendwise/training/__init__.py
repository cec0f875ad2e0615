"""Run member-by-split fits: order, time limit, failures and cache, on local cores or Dask."""

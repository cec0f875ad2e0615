"""The sections of the summary, each computed from held-out predictions with NumPy alone."""

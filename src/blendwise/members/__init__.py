"""First-level models: any estimator, the built-in members, and their array forms."""

"""Held-out predictions in; a fitted combiner and a verdict out. Knows nothing of models."""

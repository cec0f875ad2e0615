"""Array forms of fitted estimators."""

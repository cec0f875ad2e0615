"""The scikit-learn classes, a thin front on `training`."""

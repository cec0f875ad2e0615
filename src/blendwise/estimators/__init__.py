"""The scikit-learn classes, and the engine under them."""

"""`cv`, groups and time, as (train, held-out) row positions."""

"""Row positions to train on and to hold out: as `cv`, groups and time say, or as the table asks."""

"""Vertical learning: a job on parties' columns of the same rows, with a learner plugged in."""

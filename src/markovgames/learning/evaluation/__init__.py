"""Measuring what was learned, from outside the learner."""

"""Markov policies, and the two ways in which their play is stored."""

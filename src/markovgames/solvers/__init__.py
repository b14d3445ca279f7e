"""Algorithms that compute an equilibrium of a known game."""

"""Stationary Nash equilibria of general-sum games."""

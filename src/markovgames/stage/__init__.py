"""Equilibria of one state's matrix game. Nothing here knows of time."""

"""Industry dynamics: an anonymous game of firms that invest, enter and leave, with its solver and its certificate."""

# Importing these lets `solve` and `certify` take an industry, however it was made or unpickled.
from markovgames.industry import certificate, solution

__all__ = ["certificate", "solution"]

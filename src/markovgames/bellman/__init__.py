"""What solvers share of the Bellman equation: its backup, and its linear systems."""

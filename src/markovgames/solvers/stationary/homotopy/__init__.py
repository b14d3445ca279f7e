"""Following a path of smoothed equilibria."""

"""Stage equilibria by linear programming."""

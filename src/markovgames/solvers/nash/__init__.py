"""Nash equilibria of general-sum games: stage by stage, and stationary."""

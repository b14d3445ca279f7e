"""The gallery: one module for each family of games."""

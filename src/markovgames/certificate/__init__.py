"""Exact values, best responses and gaps of any policy, independent of every solver."""

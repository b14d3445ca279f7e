"""Plots, pages and printed summaries."""

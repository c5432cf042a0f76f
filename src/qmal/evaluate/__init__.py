"""Scores models on test rows, and runs comparisons."""

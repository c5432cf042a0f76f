"""The three papers' experiments, on whatever data is present."""

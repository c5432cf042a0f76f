"""How a fitted model fares under altered features, and on noisy quantum hardware."""

"""From circuits to numbers. Knows no models."""

"""Shows results and models to people and programs."""

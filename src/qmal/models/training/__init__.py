"""The one trainer behind every model that learns by gradient."""

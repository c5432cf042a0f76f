"""The data sets that go by a name: their catalog, and how each is fetched and read."""

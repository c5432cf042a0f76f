"""Functions from a parsed file to named numbers, one for each kind of feature. `qmal.features.sets` lists them."""

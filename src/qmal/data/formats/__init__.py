"""One reader for each file format. Those of arrays give a `Dataset`; those of named columns, a `Sheet`."""

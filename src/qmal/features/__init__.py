"""Executables to rows of numbers. Nothing here runs or changes a file.

`walk` lists the files, `pool` hands them to worker processes, `image` parses one, the `extractors` that `sets`
lists describe it, `records` streams the results, and `table` labels and writes them.
"""

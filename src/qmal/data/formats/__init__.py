"""From files to rows. `finding` lists the files, `source` opens one, and `dispatch` hands it to its format's reader.

Readers of arrays give a `Dataset`; those of named columns, a `Sheet`.
"""

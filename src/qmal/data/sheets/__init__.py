"""From named columns, as a CSV file or a workbook holds them, to a `Dataset`.

`header` finds the names, `sheet` holds the columns, and `joining` makes one sheet of several. `cells` reads a column,
in the spellings that `numbers` and `dates` know. `roles` recognises what is no feature, `to_dataset` gives each column
its part, and `to_table` puts the features side by side.
"""

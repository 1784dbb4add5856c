"""The schema of every result table: its name and prerequisite, and each column's type and definition.

A table named `x` is saved as `x.csv`. The workbook follows the schema's order of columns, and a file need not.
"""

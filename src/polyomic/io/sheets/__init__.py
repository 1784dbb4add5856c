"""A common interface to tabular files: delimited text, workbooks, Parquet, and the files of statistical software."""

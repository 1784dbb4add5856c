"""Aggregating the cells of an AnnData or MuData to samples."""

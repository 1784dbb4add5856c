"""Files that hold several parts of a cohort: R's objects, BIOM, AnnData and MuData, and archives."""

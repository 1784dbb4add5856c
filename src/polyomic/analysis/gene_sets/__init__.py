"""Gene mapping and gene-set enrichment."""

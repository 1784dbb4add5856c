"""Analyses across views: correlated feature pairs, their network, and the evidence for each gene."""

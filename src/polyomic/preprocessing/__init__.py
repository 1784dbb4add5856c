"""Fitting the transforms of views and covariates, from training samples only."""

"""Unsupervised analysis: factors, subtypes and outliers."""

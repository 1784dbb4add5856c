"""The cohort and its parts: views, sample IDs, outcomes and covariates; and simulated data."""

"""External validation of a fitted model on a new cohort."""

"""The data check: sample identity, repeated subjects and confounders."""

"""Statistical analyses of cohorts and predictions."""

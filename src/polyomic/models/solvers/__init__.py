"""Array-level solvers, without estimator state."""

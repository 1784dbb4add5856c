"""Tasks, metrics, regression and hypothesis tests on arrays."""

"""Optional experiments on a study's outer folds."""

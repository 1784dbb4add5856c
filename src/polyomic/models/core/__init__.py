"""What all models share: the training set, tuning, stacking, calibration and the estimator interface."""

"""Training data: labels, cohorts of feature files, folds and the PCA projection."""

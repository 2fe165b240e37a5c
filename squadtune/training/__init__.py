"""Training one model: the step, checkpoints and prediction."""

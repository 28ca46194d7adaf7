"""Training one GAN. `trainer` has the training step, and `training_loop` runs and resumes it."""

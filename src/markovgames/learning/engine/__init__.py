"""What every learner runs on: the setting, the environment, the compiled loop and its records."""

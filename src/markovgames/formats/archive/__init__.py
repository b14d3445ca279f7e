"""Our own format, which holds any game, policy or checkpoint exactly."""

"""From what users have (arrays, outcomes or a step function) to a layer."""

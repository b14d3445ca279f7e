"""Matplotlib plots. Each draws on `ax`, or on a new figure, and returns its axes."""

from markovgames.runtime.extras import require_extra

require_extra("matplotlib", "plot")

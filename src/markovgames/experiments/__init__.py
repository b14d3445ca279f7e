"""Sweeps: every combination of some parameters, on local cores or a Dask cluster, resumable."""

from markovgames.experiments.parameter_sweep import sweep
from markovgames.experiments.spec import Spec, read_spec

__all__ = ["Spec", "read_spec", "sweep"]

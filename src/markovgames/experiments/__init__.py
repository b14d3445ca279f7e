"""Sweeps: every combination of some parameters, on local cores or a Dask cluster, resumable."""

from markovgames.experiments.grid import Spec, read_spec
from markovgames.experiments.parameter_sweep import sweep

__all__ = ["Spec", "read_spec", "sweep"]

"""Compute, learn and certify equilibria of finite stochastic games.

The names in `__init__.pyi` are imported on first use, so that `markovgames --help` does not wait for Numba or pandas.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

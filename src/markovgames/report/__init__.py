"""Plots, the HTML report, and the verdict.

The names in `__init__.pyi` are imported on first use, since the verdict needs no Matplotlib.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

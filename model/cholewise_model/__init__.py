"""The diagnostic and decision model, usable as a library.

    >>> from cholewise_model import assess
    >>> round(assess({"age": 41, "sex": "female"}).probabilities["gallstones"], 2)
    0.28

The names in `__init__.pyi` load on first use, so that importing a module such as `catalog` does not import NumPy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

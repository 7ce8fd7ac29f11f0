"""Find out what is in your drives, and which clips to train on next.

`__init__.pyi` lists the public names. Each is imported on first use, so importing the package costs nothing.
"""

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("drivemosaic")
    return _load(name)

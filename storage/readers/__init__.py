"""Readers: each turns one format into a stream of Arrow tables, and judges no column.

A format is one file in this folder, with a subclass of `Reader` that names its `suffixes`.
"""

import pkgutil
from importlib import import_module

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

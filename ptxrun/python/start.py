"""Installs the adapter of the package that `CLIENT` names.

The library runs this file as that package loads its first extension module. So the adapters need no place on
`sys.path`, and a Python that imports no such package runs none of this.
"""

import importlib
import importlib.machinery
import importlib.util
import os
import sys

PACKAGE = "ptxrun_adapters"

if PACKAGE not in sys.modules:
    spec = importlib.machinery.PathFinder.find_spec(PACKAGE, [os.path.dirname(__file__)])
    assert spec and spec.loader
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[PACKAGE])
importlib.import_module(f"{PACKAGE}.{globals()['CLIENT']}").install()

"""Acts on a module at the moment when the program has imported it."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Action = Callable[[Any], None]


def after_import(name: str, action: Action) -> None:
    """Calls `action` with the module once its code has run, before its importer goes on."""
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Finder(name, action))


class _Finder:
    def __init__(self, name: str, action: Action) -> None:
        self.name = name
        self.action = action
        self.is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        # The import system locks the module, so only the search below can come back here.
        if name != self.name or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec and spec.loader:
            loader: Any = _Loader(spec.loader, self.action)
            spec.loader = loader
        return spec


class _Loader:
    def __init__(self, real: Any, action: Action) -> None:
        self.real = real
        self.action = action

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def exec_module(self, module: ModuleType) -> None:
        self.real.exec_module(module)
        self.action(module)

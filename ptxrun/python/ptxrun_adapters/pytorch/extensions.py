"""Builds C++ extensions with line information, so that faults and findings name their source lines.

The flag does not change their machine code. It also makes PyTorch rebuild one that it has cached without PTX.
"""

from __future__ import annotations

from typing import Any

from ..imports import after_import


def install() -> None:
    after_import("torch.utils.cpp_extension", _add_line_info)


def _add_line_info(builder: Any) -> None:
    getattr(builder, "COMMON_NVCC_FLAGS", []).append("-lineinfo")

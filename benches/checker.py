"""Measures `ptxrun check` against the plain emulator: processor time, and shadow memory over the buffers.

Run it with the toolkit's Python, after `cargo build --release`.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from cases import CASES, Case, floats, line, sparse_product, zeros
from observers import PLAIN, REFUSED, launch, seconds

ROUNDS = 9
# A tenth of the threads, and then all.
GROWING = [line("reduce", n, lambda n: [n, floats(n), zeros(n // 256)]) for n in [1 << 21, 10 << 21]]
GROWING += [line("spmv", n, sparse_product) for n in [1 << 16, 10 << 16]]


def costs(case: Case, folder: Path) -> tuple[float, float, float]:
    """The seconds of the plain launch and of the checked one, and the bytes of shadow memory over those of the buffers."""
    words, report = [*launch(case, folder), "--grid={},{}".format(*case.grid)], folder / "report.json"
    commands = [[*words, *PLAIN, REFUSED], [*words, *PLAIN], ["check", f"--json={report}", *words]]
    idle, plain, checked = np.min([list(map(seconds, commands)) for _ in range(ROUNDS)], axis=0)
    buffers = sum(array.nbytes for array in case.arguments() if isinstance(array, np.ndarray))
    return plain - idle, checked - idle, json.loads(report.read_text())["shadow_bytes"] / buffers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", help="all by default")
    names = parser.parse_args().kernels
    print(f"{'kernel':<18}{'plain, ms':>12}{'time':>12}{'memory':>12}")
    with tempfile.TemporaryDirectory() as folder:
        ratios = []
        for case in (case for case in CASES if case.kernel in names or not names):
            plain, checked, shadow = costs(case, Path(folder))
            ratios.append(checked / plain)
            print(f"{case.kernel:<18}{1000 * plain:12.0f}{ratios[-1]:12.1f}{shadow:12.1f}", flush=True)
        print(f"{'geometric mean':<30}{geometric_mean(ratios):12.1f}\n")
        for case in GROWING if not names else []:
            plain, checked, shadow = costs(case, Path(folder))
            name = f"{case.kernel} with {256 * case.grid[0]} threads"
            print(f"{name}: plain {plain:.3f} s, checked {checked:.3f} s, memory {shadow:.2f}")


if __name__ == "__main__":
    main()

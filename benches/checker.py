"""Measures `ptxrun check` against the plain emulator: processor time, and shadow memory over the buffers.

Run it with the toolkit's Python, after `cargo build --release`.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from cases import CASES, Case, floats, line, zeros
from observers import PLAIN, REFUSED, launch, usage

ROUNDS = 2
# A tenth of the threads, and then all.
GROWING = [line("reduce", n, lambda n: [n, floats(n), zeros(n // 256)]) for n in [1 << 21, 10 << 21]]


def costs(case: Case, folder: Path) -> tuple[float, float, float]:
    """The seconds of the plain launch and of the checked one, and the bytes that the check takes more."""
    words = [*launch(case, folder), "--grid={},{}".format(*case.grid)]
    commands = [[*words, *PLAIN, REFUSED], [*words, *PLAIN], ["check", *words]]
    idle, plain, checked = np.min([list(map(usage, commands)) for _ in range(ROUNDS)], axis=0)
    # While it loads them, a process holds its buffers twice, which hides a small shadow.
    return plain[0] - idle[0], checked[0] - idle[0], max(checked[1] - plain[1], 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", help="all by default")
    names = parser.parse_args().kernels
    print(f"{'kernel':<18}{'plain, ms':>12}{'time':>12}{'memory':>12}")
    with tempfile.TemporaryDirectory() as folder:
        ratios = []
        for case in (case for case in CASES if case.kernel in names or not names):
            plain, checked, extra = costs(case, Path(folder))
            buffers = sum(array.nbytes for array in case.arguments() if isinstance(array, np.ndarray))
            ratios.append(checked / plain)
            print(
                f"{case.kernel:<18}{1000 * plain:12.0f}{ratios[-1]:12.1f}{extra / buffers:12.1f}", flush=True
            )
        print(f"{'geometric mean':<30}{geometric_mean(ratios):12.1f}\n")
        for case in GROWING:
            _, checked, extra = costs(case, Path(folder))
            print(
                f"{case.kernel} with {256 * case.grid[0]} threads: {checked:.2f} s, {extra / 1e6:.0f} MB more"
            )


if __name__ == "__main__":
    main()

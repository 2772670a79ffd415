"""Measures how time and memory grow from the largest real module to ten times that.

Run it with the toolkit's Python, after `cargo build --release`.
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from contenders import TOOLS
from observers import COMMAND

SOURCE = Path(__file__).parent.parent / "tests" / "src" / "passes" / "sort.cu"
SMALL_BYTES = 4_900_000
COMMANDS = {
    "run one kernel": ["--kernel=EmptyKernel_0"],
    "extract one": ["extract", "--kernel=EmptyKernel_0"],
    "opt": ["opt", "--passes=inline,constant-fold,dead-code"],
    "analyze": ["analyze", "--format=json"],
}


def write_module(ptx: str, least_bytes: int, path: Path) -> None:
    """Copies of all functions and variables, under new names."""
    start = ptx.index("\n", ptx.index(".address_size"))
    body = re.sub(r"\b_Z\w+EmptyKernel\w+", "EmptyKernel", ptx[start:])
    with path.open("w") as file:
        file.write(ptx[:start])
        for copy in range(round(least_bytes / len(body))):
            file.write(re.sub(r"(\b_Z\w+|\bEmptyKernel\b|\$str\S*?(?=[\[;,]))", rf"\1_{copy}", body))


def usage(words: list[str], path: Path) -> tuple[float, float]:
    """The processor's seconds, and the peak of memory in megabytes."""
    process = subprocess.Popen([COMMAND, *words, path], stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0, words
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1000


def main() -> None:
    nvcc = [TOOLS / "cuda" / "bin" / "nvcc", "-ptx", "-arch=compute_80", SOURCE, "-o", "/dev/stdout"]
    ptx = subprocess.run(list(map(str, nvcc)), check=True, capture_output=True, text=True).stdout
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{factor}.ptx" for factor in [1, 10]]
        write_module(ptx, SMALL_BYTES, paths[0])
        write_module(ptx, 10 * paths[0].stat().st_size, paths[1])
        print(" and ".join(f"{path.stat().st_size / 1e6:.1f} MB" for path in paths))
        for name, words in COMMANDS.items():
            (short, small), (long, large) = (usage(words, path) for path in paths)
            print(f"{name:<16}{short:7.2f} s{small:6.0f} MB{long:8.2f} s{large:6.0f} MB", flush=True)


if __name__ == "__main__":
    main()

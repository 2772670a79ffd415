"""Measures the debugger and the profiler against the plain emulator, in processor time and best of some rounds.

Run it with the toolkit's Python, after `cargo build --release`.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import contenders
import numpy as np
from cases import CASES, Case

COMMAND = Path(__file__).parent.parent / "target" / "release" / "ptxrun"
PLAIN = ["--engine", "emulator", "--threads", "1"]
# With this the launch is refused, after all has been loaded.
REFUSED = "--shared=100000000"

# Eight warps go round nine instructions 1.4 million times, and store all over a megabyte.
LONG_RUN = """// ptxrun: --block 256 --arg buf:u32:262144
.version 8.0 .target sm_80 .address_size 64
.entry long_run(.param .u64 out) {
    .reg .b32 %t, %k, %x, %i; .reg .b64 %out, %at; .reg .pred %p;
    ld.param.u64 %out, [out]; mov.u32 %t, %tid.x; mov.u32 %k, 0; mov.u32 %x, 1;
again:
    mad.lo.u32 %x, %x, 1664525, %t; mad.lo.u32 %i, %k, 256, %t; and.b32 %i, %i, 262143;
    mad.wide.u32 %at, %i, 4, %out; st.global.u32 [%at], %x; bar.sync 0;
    add.u32 %k, %k, 1; setp.lt.u32 %p, %k, 1400000; @%p bra again;
done:
    ret;
}
"""


def seconds(words: list[str]) -> float:
    """Of the processor."""
    process = subprocess.Popen([COMMAND, *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == (2 if REFUSED in words else 0), words
    return used.ru_utime + used.ru_stime


def launch(case: Case, folder: Path) -> list[str]:
    (folder / "kernel.ptx").write_text(contenders.ptx(case))
    words = [str(folder / "kernel.ptx"), "--block={},{}".format(*case.block)]
    for index, argument in enumerate(case.arguments()):
        if isinstance(argument, np.ndarray):
            np.save(folder / f"{index}.npy", argument)
            words.append(f"--arg={folder}/{index}.npy")
        else:
            words.append(f"--arg={'f32' if isinstance(argument, float) else 's32'}:{argument}")
    return words


def overheads(case: Case, folder: Path, rounds: int) -> list[float]:
    """The plain launch's time, the two ratios for the launch alone, and the two for the whole command."""
    words = launch(case, folder)
    whole = [*words, "--grid={},{}".format(*case.grid)]
    to_the_end = ["--batch", "-ex", "catch end", "-ex", "run", "-ex", "continue"]
    commands = [
        [*whole, *PLAIN, REFUSED],
        [*whole, *PLAIN],
        ["profile", *whole],
        ["debug", *to_the_end, *whole],
    ]
    idle, *busy = np.min([[seconds(command) for command in commands] for _ in range(rounds)], axis=0)
    plain, profile, debug = (each - idle for each in busy)
    return [1000 * plain, profile / plain, debug / plain, busy[1] / busy[0], busy[2] / busy[0]]


def step_back(folder: Path) -> None:
    (folder / "long.ptx").write_text(LONG_RUN)
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [COMMAND, "debug", folder / "long.ptx"], stdin=pipe, stdout=pipe, text=True
    ) as session:

        def ask(command: str) -> str:
            assert session.stdin and session.stdout
            print(command, "echo .", sep="\n", file=session.stdin, flush=True)
            return "".join(iter(session.stdout.readline, ".\n"))

        def timed(command: str) -> float:
            start = time.clock_gettime(clock)
            ask(command)
            return time.clock_gettime(clock) - start

        ask("break done")
        subject = int(Path(f"/proc/{session.pid}/task/{session.pid}/children").read_text())
        clock = ~subject << 3 | 2  # As clock_getcpuclockid makes it
        run, state, back = timed("run"), ask("info launch"), timed("reverse-stepi")
        print(f"\n{state}run {1000 * run:.0f} ms, reverse-stepi {1000 * back:.2f} ms: 1 in {run / back:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", help="all by default")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(f"{'kernel':<18}{'plain, ms':>12}{'profile':>12}{'debug':>12}{'with loading':>24}")
    with tempfile.TemporaryDirectory() as folder:
        rows = []
        for case in (case for case in CASES if case.kernel in options.kernels or not options.kernels):
            rows.append(overheads(case, Path(folder), options.rounds))
            print(f"{case.kernel:<18}" + "".join(f"{cell:12.2f}" for cell in rows[-1]), flush=True)
        ratios = list(zip(*rows, strict=True))[1:]
        print(f"{'geometric mean':<30}" + "".join(f"{geometric_mean(each):12.2f}" for each in ratios))
        print(f"{'worst':<30}" + "".join(f"{max(each):12.2f}" for each in ratios))
        step_back(Path(folder))


if __name__ == "__main__":
    main()

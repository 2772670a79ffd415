"""Measures ptxrun. Contenders take turns in one run, each is given its best time, and all outputs are checked.

modes:
  peers      the JIT against Intel's OpenCL runtime and PoCL: run times and compile times
  limit      the JIT and the peers against versions in AVX-512 intrinsics
  launch     an empty launch with its synchronisation, against the peers
  streams    the processor time of a launch with 1,000 busy streams against 8
  compile    compile times of kernels with 5,000 and 50,000 instructions
  threads    the JIT on two threads against one
  emulator   the emulator on one thread against scalar host code
  tensor     a product of halves on tensor cores against the best product of floats
  memory     the peak memory of a grid of a million blocks
  products   cuBLAS against NumPy on OpenBLAS, and a small product against an empty launch
  transforms cuFFT against SciPy
  solvers    cuSOLVER against SciPy and NumPy
  pytorch    training steps on `cuda`, with the PyPI wheel, against its CPU device
"""

import argparse
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, median

import chart
import contenders
import libraries
import long_kernels
import numpy as np
from cases import CASES, EMPTY, IN_INTRINSICS, LONG, MILLION_BLOCKS, PRODUCTS, Case
from contenders import Contender
from measure import Result, compile_form, load, measure, warm_up


def row(label: str, *cells: float | str) -> None:
    text = "".join(f"{cell:>12}" if isinstance(cell, str) else f"{cell:12.2f}" for cell in cells)
    print(f"{label:<18}{text}", flush=True)


def results(
    cases: list[Case], field: list[Contender], reference: Contender, rounds: int
) -> Iterator[tuple[str, list[Result]]]:
    warm_up(cases[0], field)
    for case in cases:
        yield case.kernel, measure(case, field, reference, rounds)


def milliseconds(measured: list[Result]) -> list[float]:
    return [1000 * result.seconds for result in measured]


def with_peers(library: Path | None) -> list[Contender]:
    return [contenders.ptxrun("ptxrun", library), contenders.peer("intel"), contenders.peer("pocl")]


def against_peers(cases: list[Case], library: Path | None, rounds: int, alone: bool) -> dict[str, float]:
    field = [contenders.ptxrun("ptxrun", library)] if alone else with_peers(library)
    names = [contender.name for contender in field]
    row("", "run, ms", *[""] * (0 if alone else 3), "compile, ms")
    row("kernel", *names, *([] if alone else ["peer/ptxrun"]), *names)
    speeds, compile_shares = {}, []
    for kernel, measured in results(cases, field, contenders.host(), rounds):
        times = milliseconds(measured)
        compile_times = [1000 * result.compile_seconds for result in measured]
        if alone:
            row(kernel, *times, *compile_times)
            continue
        speeds[kernel] = min(times[1:]) / times[0]
        compile_shares.append(compile_times[0] / compile_times[1])
        row(kernel, *times, speeds[kernel], *compile_times)
    if not alone:
        print(
            f"\nThe faster peer's time over ptxrun's, geometric mean: {geometric_mean(speeds.values()):.2f}"
        )
        print(f"ptxrun's compile time over Intel's, median: {median(compile_shares):.2f}")
    return speeds


def against_intrinsics(cases: list[Case], library: Path | None, rounds: int) -> None:
    field = [contenders.intrinsics(), *with_peers(library)]
    row("kernel, ms", *(contender.name for contender in field), "ratio")
    ratios = []
    for kernel, measured in results(cases, field, contenders.host(), rounds):
        limit, ours, *peers = milliseconds(measured)
        if limit <= min(peers):
            ratios.append(ours / limit)
        row(kernel, limit, ours, *peers, ratios[-1] if limit <= min(peers) else "no limit")
    print(f"\nptxrun's time over that of the intrinsics, geometric mean: {geometric_mean(ratios):.2f}")


def empty_launch(library: Path | None, rounds: int) -> None:
    field = with_peers(library)
    warm_up(EMPTY, field)
    turns = [[contender.ask("mean_time", 2000) for contender in field] for _ in range(rounds)]
    row("", *(contender.name for contender in field))
    row("microseconds", *(1e6 * np.min(turns, axis=0)))


def many_streams(library: Path | None, rounds: int) -> None:
    contender = contenders.ptxrun("ptxrun", library)
    counts = [8, 1000]
    turns = [[contender.ask("time_in_streams", count, 16_000) for count in counts] for _ in range(rounds)]
    few, many = 1e6 * np.min(turns, axis=0)
    row("streams", *map(str, counts), "ratio")
    row("microseconds", few, many, many / few)


def compile_growth(library: Path | None, rounds: int) -> None:
    contender, lengths = contenders.ptxrun("ptxrun", library, PTXRUN_SPECIALISE="never"), [5_000, 50_000]
    load(LONG, [contender])
    row("kind, ms", *map(str, lengths), "ratio")
    for kind in long_kernels.KINDS:
        codes = [long_kernels.kernel(kind, length) for length in lengths]
        turns = [[compile_form(contender, LONG, code) for code in codes] for _ in range(rounds)]
        short, long = 1000 * np.min(turns, axis=0)
        row(kind, short, long, long / short)


def compare_pair(cases: list[Case], pair: list[Contender], rounds: int) -> None:
    row("kernel, ms", *(contender.name for contender in pair), "ratio")
    ratios = []
    for kernel, measured in results(cases, pair, contenders.host(), rounds):
        first, second = milliseconds(measured)
        ratios.append(first / second)
        row(kernel, first, second, ratios[-1])
    print(f"\nGeometric mean of the ratios: {geometric_mean(ratios):.2f}")


def tensor_cores(library: Path | None, rounds: int) -> None:
    row("kernel", "ms")
    times = []
    for kernel, measured in results(
        PRODUCTS, [contenders.ptxrun("ptxrun", library)], contenders.host(), rounds
    ):
        times += milliseconds(measured)
        row(kernel, times[-1])
    print(f"\nTensor cores over the best product of floats: {times[0] / min(times[1:]):.2f}")


def peak_memory(library: Path | None) -> None:
    buffers = sum(array.nbytes for array in MILLION_BLOCKS.arguments() if isinstance(array, np.ndarray))
    print(
        f"{MILLION_BLOCKS.grid[0]} blocks of `{MILLION_BLOCKS.kernel}`, with the host's copies of its buffers"
    )
    row("engine", "MB beyond", "seconds")
    for engine in ["jit", "emulator"]:
        contender = contenders.ptxrun(engine, library, PTXRUN_ENGINE=engine)
        (result,) = measure(MILLION_BLOCKS, [contender], contenders.host(), rounds=1)
        row(engine, (contender.ask("peak_growth") - buffers) / 1e6, result.seconds)


def training(library: Path, rounds: int) -> None:
    tests = contenders.HERE.parent / "tests"
    environment = Path(subprocess.check_output(tests / "install-frameworks", text=True).strip())
    paths = {"LD_PRELOAD": library, "LD_LIBRARY_PATH": library.parent, "PYTHONPATH": tests / "frameworks"}
    variables = os.environ | {name: str(path.absolute()) for name, path in paths.items()}
    script = contenders.HERE / "pytorch.py"
    subprocess.run([environment / "bin/python", script, str(rounds)], env=variables, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        "benches/run", None, __doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "mode",
        nargs="?",
        default="peers",
        choices=["peers", "limit", "launch", "streams", "compile", "threads", "emulator", "tensor", "memory"]
        + [*libraries.FAMILIES, "pytorch"],
    )
    names = [case.kernel for case in CASES]
    parser.add_argument("-k", "--kernels", nargs="+", choices=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("-r", "--rounds", type=int, help="turns for each contender (10; 3 in slow modes)")
    field = parser.add_mutually_exclusive_group()
    field.add_argument("--alone", action="store_true", help="leave the peers out")
    field.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the ratios to the peers")
    parser.add_argument("--library", type=Path, help="load this library, and do not build ptxrun")
    options = parser.parse_args()
    cases = [case for case in CASES if case.kernel in (options.kernels or names)]
    rounds = options.rounds or (3 if options.mode in ["compile", "emulator", *libraries.FAMILIES] else 10)

    if options.mode == "peers":
        speeds = against_peers(cases, options.library, rounds, options.alone)
        if options.chart:
            options.chart.write_text(chart.svg(speeds))
    elif options.mode == "limit":
        against_intrinsics([case for case in cases if case.kernel in IN_INTRINSICS], options.library, rounds)
    elif options.mode == "launch":
        empty_launch(options.library, rounds)
    elif options.mode == "streams":
        many_streams(options.library, rounds)
    elif options.mode == "compile":
        compile_growth(options.library, rounds)
    elif options.mode == "threads":
        pair = [contenders.ptxrun(f"threads={n}", options.library, PTXRUN_THREADS=n) for n in "12"]
        compare_pair([case for case in cases if options.kernels or case.arithmetic], pair, rounds)
    elif options.mode == "emulator":
        emulator = contenders.ptxrun(
            "emulator", options.library, PTXRUN_ENGINE="emulator", PTXRUN_THREADS="1"
        )
        compare_pair(cases, [emulator, contenders.host()], rounds)
    elif options.mode == "tensor":
        tensor_cores(options.library, rounds)
    elif options.mode in libraries.FAMILIES:
        libraries.run((options.library or Path(contenders.built_library())).parent, options.mode, rounds)
    elif options.mode == "pytorch":
        training(options.library or Path(contenders.built_library()), rounds)
    else:
        peak_memory(options.library)


if __name__ == "__main__":
    main()

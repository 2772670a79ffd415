"""Measures ptxrun. Contenders take turns in one run, each is given its best time, and all outputs are checked.

modes:
  peers      the JIT against Intel's OpenCL runtime and PoCL: hot, in general code, on AVX2 and at the first launch
  limit      the JIT and the peers against versions in intrinsics, of AVX-512 or else of AVX2
  kinds      kinds of kernels that suit vectors badly, against plain host loops
  programs   whole programs from start to exit, with a cold and a warm cache, against the emulator
  launch     an empty launch with its synchronisation, against the peers
  streams    the processor time of a launch with 1,000 busy streams against 8
  compile    compile times of kernels with 5,000 and 50,000 instructions
  threads    the JIT on two threads against one
  cores      empty, short and long launches on one thread, on two, on four and so on
  emulator   the emulator on one thread against scalar host code
  tensor     products of halves by `wmma`, `mma` and `wgmma` against the best product of floats
  memory     the peak memory of a grid of a million blocks
  products   cuBLAS against NumPy on OpenBLAS, and a small product against an empty launch
  transforms cuFFT against SciPy
  solvers    cuSOLVER against SciPy and NumPy
  pytorch    training steps on `cuda` against PyTorch's CPU device
  operators  PyTorch's operators, likewise
  first_step the first training step of a small GPT, without a cache and with one
"""

import argparse
import re
from pathlib import Path
from statistics import geometric_mean

import chart
import contenders
import libraries
import long_kernels
import numpy as np
import peers
import programs
from applications import APPLICATIONS
from cases import (
    CASES,
    IN_INTRINSICS,
    LONG,
    MILLION_BLOCKS,
    PRODUCT_SIDE,
    PRODUCTS_OF_FLOATS,
    PRODUCTS_OF_HALVES,
    Case,
)
from contenders import PEER_PACKAGES, Contender, Setup
from measure import first_launch, load, measure, row, warm_up

KERNELS = CASES + APPLICATIONS
MODES_OF_KERNELS = ["peers", "limit", "threads", "emulator", "tensor"]
SLOW_MODES = ["compile", "emulator", "programs", *libraries.FAMILIES]


def milliseconds(case: Case, field: list[Contender], reference: Contender, setup: Setup) -> list[float]:
    return [1000 * result.seconds for result in measure(case, field, reference, setup.rounds)]


def with_peers(setup: Setup) -> list[Contender]:
    return [contenders.ptxrun("ptxrun", setup), *(contenders.peer(name, setup) for name in PEER_PACKAGES)]


def against_intrinsics(cases: list[Case], setup: Setup) -> None:
    field, reference = [contenders.intrinsics(setup), *with_peers(setup)], contenders.host()
    row("kernel, ms", *(contender.name for contender in field), "ratio")
    ratios = []
    for case in cases:
        limit, ours, *others = milliseconds(case, field, reference, setup)
        if limit <= min(others):
            ratios.append(ours / limit)
        row(case.kernel, limit, ours, *others, ratios[-1] if limit <= min(others) else "no limit")
    print(f"\nptxrun's time over that of the intrinsics, geometric mean: {geometric_mean(ratios):.2f}")


def empty_launch(setup: Setup) -> None:
    field = with_peers(setup)
    warm_up(field)
    turns = [[contender.ask("mean_time", 2000) for contender in field] for _ in range(setup.rounds)]
    row("", *(contender.name for contender in field))
    row("microseconds", *(1e6 * np.min(turns, axis=0)))


def many_streams(setup: Setup) -> None:
    contender, counts = contenders.ptxrun("ptxrun", setup), [8, 1000]
    turns = [
        [contender.ask("time_in_streams", count, 16_000) for count in counts] for _ in range(setup.rounds)
    ]
    few, many = 1e6 * np.min(turns, axis=0)
    row("streams", *map(str, counts), "ratio")
    row("microseconds", few, many, many / few)


def compile_growth(setup: Setup) -> None:
    contender, lengths = contenders.ptxrun("ptxrun", setup, PTXRUN_SPECIALISE="never"), [5_000, 50_000]
    load(LONG, [contender])
    row("kind, ms", *map(str, lengths), "ratio")
    for kind in long_kernels.KINDS:
        codes = [long_kernels.kernel(kind, length) for length in lengths]
        turns = [[first_launch(contender, LONG, code) for code in codes] for _ in range(setup.rounds)]
        short, long = 1000 * np.min(turns, axis=0)
        row(kind, short, long, long / short)


def compare_pair(cases: list[Case], pair: list[Contender], setup: Setup) -> None:
    row("kernel, ms", *(contender.name for contender in pair), "ratio")
    ratios, reference = [], contenders.host()
    for case in cases:
        first, second = milliseconds(case, pair, reference, setup)
        ratios.append(first / second)
        row(case.kernel, first, second, ratios[-1])
    print(f"\nGeometric mean of the ratios: {geometric_mean(ratios):.2f}")


def tensor_cores(names: list[str], setup: Setup) -> None:
    field, reference = [contenders.ptxrun("ptxrun", setup, PTXRUN_DEVICE="sm_90")], contenders.host()
    cases = [case for case in PRODUCTS_OF_FLOATS + PRODUCTS_OF_HALVES if not names or case.kernel in names]
    row("kernel", "ms", "GFLOP/s", "over f32")
    floats: list[float] = []
    for case in cases:
        (time,) = milliseconds(case, field, reference, setup)
        floats += [time] if case in PRODUCTS_OF_FLOATS else []
        ratio = time / min(floats) if floats and case in PRODUCTS_OF_HALVES else ""
        row(case.kernel, time, 2e-6 * PRODUCT_SIDE**3 / time, ratio)


def peak_memory(setup: Setup) -> None:
    buffers = sum(array.nbytes for array in MILLION_BLOCKS.arguments() if isinstance(array, np.ndarray))
    print(
        f"{MILLION_BLOCKS.grid[0]} blocks of `{MILLION_BLOCKS.kernel}`, with the host's copies of its buffers"
    )
    row("engine", "MB beyond", "seconds")
    for engine in ["jit", "emulator"]:
        contender = contenders.ptxrun(engine, setup, PTXRUN_ENGINE=engine)
        (result,) = measure(MILLION_BLOCKS, [contender], contenders.host(), rounds=1)
        row(engine, (contender.ask("peak_growth") - buffers) / 1e6, result.seconds)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "benches/run", None, __doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    modes = re.findall(r"^  (\w+)", __doc__, re.MULTILINE)
    parser.add_argument("mode", nargs="?", default="peers", choices=modes, metavar="MODE")
    names = [case.kernel for case in KERNELS + PRODUCTS_OF_HALVES]
    chosen = "run only these rows of the mode's table. The kernels are " + ", ".join(names)
    parser.add_argument("-k", "--kernels", nargs="+", default=[], metavar="NAME", help=chosen)
    parser.add_argument("-r", "--rounds", type=int, help="turns for each contender (10; 3 in slow modes)")
    parser.add_argument("-t", "--threads", type=int, help="on every side (one for each core)")
    parser.add_argument("-q", "--quick", action="store_true", help="one thread, and half the rounds")
    field = parser.add_mutually_exclusive_group()
    field.add_argument("--alone", action="store_true", help="leave the peers out")
    field.add_argument(
        "--kept", action="store_true", help="take the peers' times from an earlier run, if it has them"
    )
    field.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the ratios to the peers")
    parser.add_argument("--command", type=Path, metavar="FILE", help="measure this ptxrun, and build none")
    parser.add_argument("--python", type=Path, metavar="FILE", help="one that has PyTorch (the tests' wheel)")
    options = parser.parse_args()
    if options.mode in MODES_OF_KERNELS and (unknown := set(options.kernels) - set(names)):
        parser.error(f"no such kernel: {', '.join(sorted(unknown))}")
    return options


def main() -> None:
    options = parse_options()
    cases = [case for case in KERNELS if not options.kernels or case.kernel in options.kernels]
    rounds = 3 if options.mode in SLOW_MODES else 10
    setup = Setup(
        (options.command or contenders.built_command()).absolute(),
        options.rounds or (rounds // 2 if options.quick else rounds),
        options.threads or (1 if options.quick else None),
    )

    if options.mode == "peers" and options.alone:
        peers.alone(cases, setup)
    elif options.mode == "peers":
        speeds = peers.against_peers(cases, setup, options.kept)
        if options.chart:
            options.chart.write_text(chart.svg(speeds))
    elif options.mode == "limit":
        against_intrinsics([case for case in cases if case.kernel in IN_INTRINSICS], setup)
    elif options.mode == "launch":
        empty_launch(setup)
    elif options.mode == "streams":
        many_streams(setup)
    elif options.mode == "compile":
        compile_growth(setup)
    elif options.mode == "threads":
        pair = [contenders.ptxrun(f"threads={n}", setup, PTXRUN_THREADS=n) for n in "12"]
        compare_pair([case for case in cases if options.kernels or case.arithmetic], pair, setup)
    elif options.mode == "emulator":
        emulator = contenders.ptxrun("emulator", setup, PTXRUN_ENGINE="emulator", PTXRUN_THREADS="1")
        compare_pair(cases, [emulator, contenders.host()], setup)
    elif options.mode == "tensor":
        tensor_cores(options.kernels, setup)
    elif options.mode in libraries.FAMILIES:
        libraries.run(setup.library.parent, options.mode, setup.rounds)
    elif options.mode == "kinds":
        programs.slow_kinds(options.kernels, setup)
    elif options.mode == "programs":
        programs.whole_programs(options.kernels, setup)
    elif options.mode == "cores":
        programs.many_cores(setup)
    elif options.mode in ["pytorch", "operators", "first_step"]:
        programs.pytorch(options.mode, options.kernels, options.python, setup)
    else:
        peak_memory(setup)


if __name__ == "__main__":
    main()

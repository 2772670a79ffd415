"""Modes that build CUDA programs and start them with `ptxrun exec`. Each program checks its own results."""

import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from contenders import BUILT, HERE, NO_CACHE, NVCC, Setup, build
from measure import row

PROGRAMS, TESTS = HERE / "programs", HERE.parent / "tests"
# Without fused products, the host and the device agree in every bit.
AS_ON_THE_HOST = ["-O3", "-Xcompiler=-march=native,-ffp-contract=off", "--fmad=false"]


@dataclass
class Program:
    name: str
    source: Path
    flags: list[str] = field(default_factory=lambda: ["-O2"])
    variables: dict[str, str] = field(default_factory=dict)

    def built(self) -> Path:
        common = ["-gencode=arch=compute_80,code=compute_80", "--extended-lambda", "--expt-relaxed-constexpr"]
        command: list[str | Path] = [
            NVCC,
            *common,
            *self.flags,
            "-I",
            TESTS / "cuda",
            "-L",
            NVCC.parent / "../lib",
        ]
        return build(BUILT / self.name, [self.source], command)

    def runs(self) -> list[list[str | Path]]:
        """A program of the test suite is started once for each of its cases."""
        cases = re.findall(r"^CASE\((\w+)\)", self.source.read_text(), re.MULTILINE)
        return [[self.built(), case] for case in cases] or [[self.built()]]


WHOLE_PROGRAMS = [
    Program("sum", HERE.parent / "examples" / "sum.cu"),
    Program("poisson", PROGRAMS / "poisson.cu"),
    Program("poisson-G", PROGRAMS / "poisson.cu", ["-G"]),
    Program("templates-G", PROGRAMS / "templates.cu", ["-G"]),
    Program("unrolled", PROGRAMS / "unrolled.cu"),
    Program("thrust_and_cub", TESTS / "src" / "api" / "algorithms.cu", ["-O1"], {"COUNT": "100000"}),
    Program("warp_tests", TESTS / "cuda" / "warps.cu"),
    Program("control_tests-G", TESTS / "cuda" / "control.cu", ["-G"]),
]


def execute(setup: Setup, words: list[str | Path], **variables: str) -> str:
    """Returns what the program prints."""
    environment = os.environ | NO_CACHE | setup.threads_in("PTXRUN_THREADS") | variables
    return subprocess.check_output([setup.command, "exec", "--", *words], env=environment, text=True)


def printed_rows(setup: Setup, words: list[str | Path], **variables: str) -> dict[str, list[float]]:
    """Runs a program that prints a name and some numbers on each line, with tabs between them."""
    lines = (line.split("\t") for line in execute(setup, words, **variables).splitlines())
    return {name: list(map(float, numbers)) for name, *numbers in lines}


def start_to_exit(program: Program, setup: Setup) -> list[float]:
    """The milliseconds with an empty cache, with the one that this leaves, and on the emulator."""
    runs = program.runs()

    def milliseconds(**variables: str) -> float:
        start = time.perf_counter()
        for words in runs:
            execute(setup, words, **program.variables, **variables)
        return 1000 * (time.perf_counter() - start)

    with tempfile.TemporaryDirectory() as cache:
        return [*(milliseconds(PTXRUN_CACHE=cache) for _ in range(2)), milliseconds(PTXRUN_ENGINE="emulator")]


def whole_programs(names: list[str], setup: Setup) -> None:
    print(f"{'':<20}{'start to exit, ms':^33}{'over the emulator':^22}")
    row("program", "cold", "warm", "emulator", "cold", "warm")
    for program in WHOLE_PROGRAMS:
        if not names or program.name in names:
            cold, warm, emulator = np.min(
                [start_to_exit(program, setup) for _ in range(setup.rounds)], axis=0
            )
            row(program.name, cold, warm, emulator, cold / emulator, warm / emulator)


def slow_kinds(names: list[str], setup: Setup) -> None:
    words: list[str | Path] = [
        Program("slow_kinds", PROGRAMS / "slow_kinds.cu", AS_ON_THE_HOST).built(),
        *names,
    ]
    hot, general = (
        printed_rows(setup, words, PTXRUN_THREADS="1", PTXRUN_SPECIALISE=when) for when in ["auto", "never"]
    )
    print(f"{'':<20}{'one thread, ms':^33}{'over the host loop':^22}")
    row("kind", "hot", "general", "host", "hot", "general")
    ratios = []
    for name in hot:
        times, host = [hot[name][0], general[name][0]], min(hot[name][1], general[name][1])
        ratios.append([each / host for each in times])
        row(name, *times, host, *ratios[-1])
    row("geometric mean", "", "", "", *(geometric_mean(column) for column in zip(*ratios, strict=True)))


def many_cores(setup: Setup) -> None:
    most = setup.threads or len(os.sched_getaffinity(0))
    counts = sorted({most, *(1 << power for power in range(most.bit_length()))})
    program = Program("scaling", PROGRAMS / "scaling.cu").built()
    tables = [printed_rows(setup, [program], PTXRUN_THREADS=str(count)) for count in counts]
    for column, title in enumerate(["Each launch awaited", "\nQueued by the hundred"]):
        print(f"{title}, microseconds")
        row("threads", *map(str, counts))
        for name in tables[0]:
            row(name, *(table[name][column] for table in tables))


def pytorch(mode: str, names: list[str], python: Path | None, setup: Setup) -> None:
    python = python or Path(
        subprocess.check_output(TESTS / "install-frameworks", text=True).strip(), "bin/python"
    )
    variables = {"PYTHONPATH": str(TESTS / "frameworks"), "PATH": f"{python.parent}:{os.environ['PATH']}"}
    variables |= setup.threads_in("OMP_NUM_THREADS", "MKL_NUM_THREADS")
    words: list[str | Path] = [python, HERE / "pytorch.py", mode, str(setup.rounds), *names]
    if mode == "first_step":
        with tempfile.TemporaryDirectory() as cache:
            none, cold, warm = (
                printed_rows(setup, words, PTXRUN_CACHE=where, **variables) for where in ["off", cache, cache]
            )
        row("first step, ms", "no cache", "cold", "warm", "warm/none", "second")
        for name, (first, second) in warm.items():
            row(name, none[name][0], cold[name][0], first, first / none[name][0], second)
        return
    row("step, ms" if mode == "pytorch" else "operator, us", "cuda", "cpu", "ratio", "first, ms")
    unit = 1 if mode == "pytorch" else 1000
    for name, (ours, theirs, first) in printed_rows(setup, words, **variables).items():
        row(name, unit * ours, unit * theirs, ours / theirs, first)

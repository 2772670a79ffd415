"""The main table: the JIT against the faster OpenCL peer when hot, in general code, on AVX2 and at the first launch."""

import hashlib
import json
from dataclasses import astuple
from functools import cached_property
from pathlib import Path
from statistics import geometric_mean

import contenders
from applications import APPLICATIONS
from cases import Case
from contenders import BUILT, PEER_PACKAGES, PEERS_ON_AVX2, Contender, Setup
from measure import Result, measure, row

HAS_AVX512 = "avx512f" in Path("/proc/cpuinfo").read_text().split()
COLUMNS = ["hot", "general", "AVX2", "first"]


def ours(setup: Setup) -> list[Contender]:
    field = [contenders.ptxrun("hot", setup), contenders.ptxrun("general", setup, PTXRUN_SPECIALISE="never")]
    return field + ([contenders.ptxrun("AVX2", setup, PTXRUN_BACKEND="avx2")] if HAS_AVX512 else [])


class Peers:
    """The peers, which start when they are first needed, and the times that they had in earlier runs."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @cached_property
    def field(self) -> list[Contender]:
        widths = [{}, PEERS_ON_AVX2] if HAS_AVX512 else [{}]
        return [contenders.peer(name, self.setup, **width) for width in widths for name in PEER_PACKAGES]

    def record(self, case: Case) -> Path:
        text = f"{case.grid} {case.block} {self.setup.threads} {contenders.source(case).read_text()}"
        return BUILT / f"{case.kernel}-{hashlib.sha256(text.encode()).hexdigest()[:16]}.json"

    def kept(self, case: Case) -> list[Result]:
        record = self.record(case)
        return [Result(*times) for times in json.loads(record.read_text())] if record.exists() else []

    def keep(self, case: Case, results: list[Result]) -> None:
        self.record(case).write_text(json.dumps([astuple(result) for result in results]))


def alone(cases: list[Case], setup: Setup) -> None:
    field, reference = ours(setup), contenders.host()
    row("kernel, ms", *(contender.name for contender in field), "first")
    for case in cases:
        measured = measure(case, field, reference, setup.rounds)
        row(case.kernel, *(1000 * it.seconds for it in measured), 1000 * measured[0].first_launch_seconds)


def compare(mine: list[Result], theirs: list[Result]) -> tuple[list[float], list[float]]:
    """The milliseconds to show, and the ratio for each of the columns."""
    hot, general, *narrow = mine
    native = theirs[:2]
    peer, peer_first = min(it.seconds for it in native), min(it.first_launch_seconds for it in native)
    on_avx2 = min(it.seconds for it in theirs[2:]) / narrow[0].seconds if narrow else peer / hot.seconds
    times = [
        hot.seconds,
        general.seconds,
        *(it.seconds for it in native),
        hot.first_launch_seconds,
        peer_first,
    ]
    ratios = [peer / hot.seconds, peer / general.seconds, on_avx2, peer_first / hot.first_launch_seconds]
    return [1000 * each for each in times], ratios


def summarise(table: dict[str, list[float]]) -> None:
    def line(label: str, cells: list[float] | list[str]) -> None:
        row(label, *[""] * 6, *cells)

    untidy = [table[case.kernel] for case in APPLICATIONS if case.kernel in table]
    columns = [{kernel: ratios[index] for kernel, ratios in table.items()} for index in range(len(COLUMNS))]
    print()
    line("geometric mean", [geometric_mean(column.values()) for column in columns])
    if 0 < len(untidy) < len(table):
        line("  of applications", [geometric_mean(column) for column in zip(*untidy, strict=True)])
    line("least", [min(column.values()) for column in columns])
    line("  in", [min(column, key=column.__getitem__)[:10] for column in columns])
    if not HAS_AVX512:
        print("\nThis processor has no AVX-512, so the AVX2 column repeats the hot one.")


def against_peers(cases: list[Case], setup: Setup, reuse: bool) -> dict[str, float]:
    """Prints the table, and returns each kernel's ratio when hot."""
    field, peers, reference = ours(setup), Peers(setup), contenders.host()
    print(f"{'':<20}{'run, ms':^44}{'first launch, ms':^22}{'the faster peer over ptxrun':^44}")
    row("kernel", "hot", "general", *PEER_PACKAGES, "ptxrun", "peer", *COLUMNS)
    table = {}
    for case in cases:
        kept = peers.kept(case) if reuse else []
        measured = measure(case, field if kept else field + peers.field, reference, setup.rounds) + kept
        mine, theirs = measured[: len(field)], measured[len(field) :]
        peers.keep(case, theirs)
        times, table[case.kernel] = compare(mine, theirs)
        row(case.kernel, *times, *table[case.kernel])
    summarise(table)
    return {kernel: ratios[0] for kernel, ratios in table.items()}

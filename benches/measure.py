"""Times contenders on one kernel, in turns, and checks what each computes."""

import sys
import tempfile
import time
import uuid
from dataclasses import dataclass

import numpy as np
from cases import EMPTY, Case
from contenders import Contender

# Lets the last contender's threads stop spinning before the next one starts.
PAUSE_SECONDS = 0.003
# The JIT waits for some multiples of its compile time before it specialises, and again before it tries other widths.
HEAT_IN_FIRST_LAUNCHES, MOST_HEAT_SECONDS = 25, 1.5
# A slow form leaves out the rounds that remain once it has run for this long.
FORM_SECONDS = 0.4


@dataclass
class Result:
    seconds: float
    first_launch_seconds: float


def row(label: str, *cells: float | str) -> None:
    text = "".join(f"{cell:>11}" if isinstance(cell, str) else f"{cell:11.2f}" for cell in cells)
    print(f"{label:<20}{text}", flush=True)


def first_launch(contender: Contender, case: Case, code: str) -> float:
    # No cache has seen this text.
    code += f"\n// {uuid.uuid4()}\n"
    return float(contender.ask("first_launch", code, case.kernel, case.grid, case.block))


def load(case: Case, contenders: list[Contender]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        arguments: list[int | float | str] = []
        for index, argument in enumerate(case.arguments()):
            if isinstance(argument, np.ndarray):
                np.save(f"{folder}/{index}.npy", argument)
                arguments.append(f"{folder}/{index}.npy")
            else:
                arguments.append(argument)
        for contender in contenders:
            contender.ask("load", arguments)


def warm_up(contenders: list[Contender]) -> None:
    """Pays each contender's one-time start-up, and leaves it with the empty kernel."""
    for contender in contenders:
        if not contender.is_warm:
            load(EMPTY, [contender])
            first_launch(contender, EMPTY, contender.forms(EMPTY)[0])
            contender.is_warm = True


def measure(case: Case, contenders: list[Contender], reference: Contender, rounds: int) -> list[Result]:
    """Each contender's best times in its best form. Exits if any output differs from the reference's."""
    warm_up(contenders)
    load(case, list({reference, *contenders}))
    results: list[Result] = []
    turns: list[tuple[Contender, int, Result, list[float]]] = []
    for contender in contenders:
        forms = contender.forms(case)
        # Each contender has two tries, whether it has one form or two.
        first = min(first_launch(contender, case, forms[i % len(forms)]) for i in range(2))
        if contender.specialises:
            contender.ask("heat", 0, min(HEAT_IN_FIRST_LAUNCHES * first, MOST_HEAT_SECONDS))
        results.append(Result(float("inf"), first))
        turns += [(contender, form, results[-1], []) for form in range(len(forms))]
    for _ in range(rounds):
        for contender, form, result, times in turns:
            if len(times) < 2 or sum(times) < FORM_SECONDS:
                time.sleep(PAUSE_SECONDS)
                times.append(contender.ask("time", form))
                result.seconds = min(result.seconds, times[-1])
    # This comes last, so that it checks the code that was timed.
    with tempfile.TemporaryDirectory() as folder:
        reference.ask("save", case.kernel, case.grid, case.block, folder)
        for contender, form, _, _ in turns:
            share = contender.ask("wrong_share", form, folder)
            if share > case.stray_share:
                sys.exit(f"{contender.name} is wrong on {case.kernel}, in {share:.4%} of an argument")
    return results

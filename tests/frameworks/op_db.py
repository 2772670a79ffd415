"""Runs the operators of PyTorch's own `op_db` on `cuda`, and compares them with the CPU.

    ptxrun exec -- python op_db.py [--samples N] [NAME...]

An operator agrees in a type if all its chosen samples do, forward and backward. It is an error if it raises,
crashes or hangs, and WRONG if it returns something else than the CPU.
"""

import argparse
import collections
import fnmatch
import multiprocessing
import os
import resource
import sys
import tempfile
import time

TYPES = {"f32": "float32", "bf16": "bfloat16"}
VERDICTS = ["agree", "error", "WRONG"]
# Compiled kernels stay for the life of a process.
MOST_RESIDENT_BYTES = 4 << 30


def serve(connection, log, options):
    os.dup2(log := os.open(log, os.O_WRONLY | os.O_APPEND), 1)
    os.dup2(log, 2)
    import op_db_cases

    connection.send(op_db_cases.all_cases([TYPES[name] for name in options.types]))
    while True:
        verdict = op_db_cases.judge(*connection.recv(), options.samples, options.seed)
        is_small = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10 < MOST_RESIDENT_BYTES
        connection.send((*verdict, is_small and op_db_cases.device_works()))


class Worker:
    """A process that judges cases, and is replaced when it has died, hung, grown or lost its device."""

    def __init__(self, options, log):
        self.options = options
        self.log = log
        self.start()

    def start(self):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, self.log.name, self.options), daemon=True)
        self.process.start()
        theirs.close()
        try:
            self.cases = self.connection.recv()
        except EOFError:
            sys.exit(f"cannot load op_db:\n{self.log.read()}")
        self.log.read()

    def stop(self):
        self.process.kill()
        self.process.join()

    def judge(self, case):
        """Returns the verdict, its cause, and what ptxrun said meanwhile."""
        if not self.process.is_alive():
            self.start()
        self.connection.send(case)
        verdict, cause, goes_on = "error", f"no result in {self.options.timeout} s", False
        if self.connection.poll(self.options.timeout):
            try:
                verdict, cause, goes_on = self.connection.recv()
            except EOFError:
                self.process.join()
                cause = f"the process ended with status {self.process.exitcode}"
        if not goes_on:
            self.stop()
        return verdict, cause, [line for line in self.log.read().splitlines() if line.startswith("ptxrun:")]


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=["*"], help="operators, or patterns such as 'linalg.*'")
    parser.add_argument("--types", nargs="+", choices=TYPES, default=list(TYPES))
    parser.add_argument("--samples", type=int, default=3, help="how many for each operator and type")
    parser.add_argument("--seed", type=int, default=0, help="chooses the samples")
    parser.add_argument("--timeout", type=int, default=300, help="seconds for each operator and type")
    parser.add_argument("--require", type=float, default=100, help="the percentage that must agree")
    parser.add_argument("--verbose", action="store_true", help="also list what agrees, as it runs")
    return parser.parse_args()


def main():
    options = parse_options()
    counts = collections.defaultdict(collections.Counter)
    failures = []
    with tempfile.NamedTemporaryFile("r", errors="replace") as log:
        worker = Worker(options, log)
        cases = [it for it in worker.cases if any(fnmatch.fnmatchcase(it[0], name) for name in options.names)]
        if not cases:
            sys.exit("no operator has such a name")
        for name, type_name in cases:
            start = time.monotonic()
            verdict, cause, messages = worker.judge((name, type_name))
            counts[type_name][verdict] += 1
            line = " ".join([f"{verdict:5} {name} {type_name}", cause, *messages[:2]])
            if verdict != "agree":
                failures.append(line)
            if verdict != "agree" or messages or options.verbose:
                print(f"{time.monotonic() - start:5.1f} s {line}", file=sys.stderr, flush=True)
        worker.stop()

    print(f"{'':10}", *(f"{verdict:>6}" for verdict in VERDICTS))
    shares = {type_name: 100 * count["agree"] / sum(count.values()) for type_name, count in counts.items()}
    for type_name, count in counts.items():
        print(f"{type_name:10}", *(f"{count[it]:6}" for it in VERDICTS), f" {shares[type_name]:.1f}% agree")
    print(*sorted(failures), sep="\n")
    return min(shares.values()) < options.require or any(count["WRONG"] for count in counts.values())


if __name__ == "__main__":
    sys.exit(main())

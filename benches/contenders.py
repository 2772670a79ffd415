"""Installs, builds and starts the contenders."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import opencl
from cases import Case

HERE = Path(__file__).resolve().parent
TOOLS = Path(os.environ.get("PTXRUN_TOOLS", Path(__file__).parent.parent / ".toolkit"))
BUILT = HERE.parent / "target" / "benches"
PEER_PACKAGES = {"intel": "intel-opencl-rt", "pocl": "pocl-cpu=7.1"}


class Contender:
    """A worker process, and the forms in which it is given each kernel."""

    def __init__(
        self,
        name: str,
        forms: Callable[[Case], list[str]],
        device: list[str],
        environment: dict[str, str],
        python: str = sys.executable,
    ) -> None:
        self.name = name
        self.forms = forms
        self.process = subprocess.Popen(
            [python, HERE / "worker.py", *device],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"} | environment,
        )

    def ask(self, method: str, *arguments: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps([method, *arguments]), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"{self.name} stopped during `{method}`")
        return json.loads(answer)


def build(output: Path, sources: list[Path], command: list[str | Path]) -> Path:
    if not output.exists() or any(source.stat().st_mtime > output.stat().st_mtime for source in sources):
        BUILT.mkdir(parents=True, exist_ok=True)
        subprocess.run([*command, sources[0], "-o", output], check=True)
    return output


def source(case: Case) -> Path:
    return HERE / "kernels" / f"{case.kernel}.cu"


def ptx(case: Case) -> str:
    nvcc = TOOLS / "cuda" / "bin" / "nvcc"
    return build(BUILT / f"{case.kernel}.ptx", [source(case)], [nvcc, "-ptx", "-Dindex_t=int"]).read_text()


@cache
def built_library() -> str:
    command = ["cargo", "run", "--quiet", "--release", "--package", "ptxrun", "--", "library"]
    return subprocess.check_output(command, cwd=HERE, text=True).strip()


def ptxrun(name: str, library: Path | None, **variables: str) -> Contender:
    path = str(library.resolve()) if library else built_library()
    return Contender(name, lambda case: [ptx(case)], ["cuda", path], {"PTXRUN_ENGINE": "jit"} | variables)


def host() -> Contender:
    sources = [HERE / "host.cpp", *(HERE / "kernels").iterdir()]
    flags = ["-std=c++17", "-O2", "-fno-tree-vectorize", "-shared", "-fPIC"]
    library = build(BUILT / "host.so", sources, ["g++", *flags])
    return Contender("host", lambda case: [""], ["host", str(library)], {})


def intrinsics() -> Contender:
    flags = ["-O2", "-march=native", "-fopenmp", "-shared", "-fPIC"]
    library = build(BUILT / "intrinsics.so", [HERE / "intrinsics.cpp"], ["g++", *flags])
    # Spinning threads would slow the next contender.
    return Contender("intrinsics", lambda case: [""], ["host", str(library)], {"GOMP_SPINCOUNT": "10000"})


def peer(name: str) -> Contender:
    prefix = TOOLS / name
    python = prefix / "bin" / "python"
    if not python.exists():
        if not shutil.which("micromamba"):
            sys.exit("The peers come from conda-forge: install micromamba, or pass --alone.")
        packages = ["python=3.12", "pyopencl", "numpy", PEER_PACKAGES[name]]
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages], check=True
        )

    def forms(case: Case) -> list[str]:
        return [opencl.translate(source(case).read_text(), case.block, kind) for kind in opencl.INDEX_TYPES]

    environment = {
        "OCL_ICD_VENDORS": str(prefix / "etc" / "OpenCL" / "vendors"),
        "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}",
        "POCL_KERNEL_CACHE": "0",
        "PYOPENCL_NO_CACHE": "1",
    }
    return Contender(name, forms, ["opencl"], environment, str(python))

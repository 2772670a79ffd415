"""Installs, builds and starts the contenders."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import opencl
from cases import Case

HERE = Path(__file__).resolve().parent
TOOLS = Path(os.environ.get("PTXRUN_TOOLS", Path(__file__).parent.parent / ".toolkit"))
BUILT = HERE.parent / "target" / "benches"
PEER_PACKAGES = {"intel": "intel-opencl-rt", "pocl": "pocl-cpu=7.1"}
NVCC = TOOLS / "cuda" / "bin" / "nvcc"
NO_CACHE = {"PTXRUN_CACHE": "off"}
PEERS_ON_AVX2 = {
    "CL_CONFIG_CPU_TARGET_ARCH": "core-avx2",
    "POCL_KERNELLIB_NAME": "avx2",
    "POCL_LLVM_CPU_NAME": "haswell",
}


@dataclass
class Setup:
    """What all modes are told."""

    command: Path
    rounds: int
    # On every side. The default is one for each core.
    threads: int | None

    @cached_property
    def library(self) -> Path:
        return Path(subprocess.check_output([self.command, "library"], text=True).strip())

    def threads_in(self, *variables: str) -> dict[str, str]:
        return dict.fromkeys(variables, str(self.threads)) if self.threads else {}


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
        self.specialises = (
            environment.get("PTXRUN_ENGINE") == "jit" and "PTXRUN_SPECIALISE" not in environment
        )
        self.is_warm = False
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
    command: list[str | Path] = [NVCC, "-ptx", f"-arch={case.architecture}", "-Dindex_t=int"]
    return build(BUILT / f"{case.kernel}.ptx", [source(case)], command).read_text()


def built_command() -> Path:
    subprocess.run(["cargo", "build", "--release", "-p", "ptxrun"], cwd=HERE.parent, check=True)
    return HERE.parent / "target" / "release" / "ptxrun"


def ptxrun(name: str, setup: Setup, **variables: str) -> Contender:
    variables = {"PTXRUN_ENGINE": "jit"} | NO_CACHE | setup.threads_in("PTXRUN_THREADS") | variables
    return Contender(name, lambda case: [ptx(case)], ["cuda", str(setup.library)], variables)


def host() -> Contender:
    sources = [HERE / "host.cpp", *(HERE / "kernels").iterdir()]
    flags = ["-std=c++17", "-O2", "-fno-tree-vectorize", "-shared", "-fPIC"]
    library = build(BUILT / "host.so", sources, ["g++", *flags])
    return Contender("host", lambda case: [""], ["host", str(library)], {})


def intrinsics(setup: Setup) -> Contender:
    flags = ["-O2", "-march=native", "-fopenmp", "-shared", "-fPIC"]
    library = build(BUILT / "intrinsics.so", [HERE / "intrinsics.cpp", HERE / "vectors.h"], ["g++", *flags])
    # Spinning threads would slow the next contender.
    variables = {"GOMP_SPINCOUNT": "10000"} | setup.threads_in("OMP_NUM_THREADS")
    return Contender("intrinsics", lambda case: [""], ["host", str(library)], variables)


def peer(name: str, setup: Setup, **variables: str) -> Contender:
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
    environment |= setup.threads_in("DPCPP_CPU_NUM_CUS", "POCL_CPU_MAX_CU_COUNT") | variables
    return Contender(name, forms, ["opencl"], environment, str(python))

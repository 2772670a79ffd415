"""NVML, through NVIDIA's Python bindings, against what CUDA says of the same device."""

import ctypes
import os
import re
import subprocess
import sys
import textwrap
import uuid
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64

import numpy as np
import pynvml as nvml
import pytest
from harness import cuda, read_header

raw = ctypes.CDLL("libnvidia-ml.so.1")


@pytest.fixture
def gpu():
    nvml.nvmlInit()
    yield nvml.nvmlDeviceGetHandleByIndex(0)
    nvml.nvmlShutdown()


def error_of(function, *arguments):
    with pytest.raises(nvml.NVMLError) as caught:
        function(*arguments)
    return caught.value.value


def attribute(number):
    return cuda.DeviceGetAttribute(c_int, number, 0)


def run(script, **variables):
    """Runs a script in a process that has yet to start CUDA, and returns the words that it prints."""
    prelude = "import ctypes, os; from pynvml import *; cuda = ctypes.CDLL('libcudart.so.13')\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(script)]
    return subprocess.check_output(command, env=os.environ | variables, text=True).split()


def test_initialisations_are_counted():
    assert [raw.nvmlInit(), raw.nvmlInit_v2(), raw.nvmlInitWithFlags(0)] == [0, 0, 0]
    for _ in range(3):
        assert raw.nvmlDeviceGetCount(byref(c_uint())) == 0
        assert raw.nvmlShutdown() == 0
    assert raw.nvmlDeviceGetCount_v2(byref(c_uint())) == nvml.NVML_ERROR_UNINITIALIZED
    assert raw.nvmlShutdown() == nvml.NVML_ERROR_UNINITIALIZED


def test_error_strings():
    raw.nvmlErrorString.restype = ctypes.c_char_p
    for status in (1, 2, 3, 4, 6, 7, 9, 12, 13, 20, 999):
        assert raw.nvmlErrorString(status).decode() == str(nvml.NVMLError(status))


def test_versions(gpu):
    version = cuda.DriverGetVersion(c_int)
    assert nvml.nvmlSystemGetCudaDriverVersion() == nvml.nvmlSystemGetCudaDriverVersion_v2() == version
    assert nvml.nvmlSystemGetNVMLVersion() == f"{version // 1000}.{nvml.nvmlSystemGetDriverVersion()}"


def test_the_name_and_the_uuid_are_cudas(gpu):
    properties = np.zeros(1024, np.uint8)
    cuda.GetDeviceProperties(properties, 0)
    identity = properties[256:272].tobytes()
    text = f"GPU-{uuid.UUID(bytes=identity)}"
    assert nvml.nvmlDeviceGetName(gpu).encode() == properties.tobytes().split(b"\0")[0]
    assert nvml.nvmlDeviceGetUUID(gpu) == text
    assert nvml.nvmlDeviceGetIndex(nvml.nvmlDeviceGetHandleByUUID(text)) == 0
    for kind, value in [(nvml.NVML_UUID_TYPE_ASCII, text.encode()), (nvml.NVML_UUID_TYPE_BINARY, identity)]:
        structure = np.uint32([nvml.nvmlUUID_v1, kind]).tobytes() + value.ljust(44, b"\0")
        found = nvml.c_nvmlDevice_t()
        assert raw.nvmlDeviceGetHandleByUUIDV(structure, byref(found)) == 0
        assert nvml.nvmlDeviceGetMinorNumber(found) == 0


def test_the_pci_address_is_cudas(gpu):
    text = ctypes.create_string_buffer(16)
    cuda.DeviceGetPCIBusId(text, 16, 0)
    info = nvml.nvmlDeviceGetPciInfo(gpu)
    assert (info.domain, info.bus, info.device) == (attribute(50), attribute(33), attribute(34))
    assert (info.busIdLegacy, info.busId) == (text.value.decode(), "0000" + text.value.decode())
    for bus_id in (info.busId, info.busIdLegacy):
        assert nvml.nvmlDeviceGetIndex(nvml.nvmlDeviceGetHandleByPciBusId(bus_id)) == 0
    for older in (raw.nvmlDeviceGetPciInfo, raw.nvmlDeviceGetPciInfo_v2):
        short = ctypes.create_string_buffer(b"?" * 68, 68)
        assert older(gpu, short) == 0
        assert short.raw == bytes(info)[:36] + b"?" * 32
    extended = nvml.nvmlPciInfoExt_v1_t(version=nvml.nvmlPciInfoExt_v1)
    assert raw.nvmlDeviceGetPciInfoExt(gpu, byref(extended)) == 0
    assert (extended.bus, extended.busId) == (info.bus, info.busId)
    assert nvml.nvmlDeviceGetBusType(gpu) == nvml.NVML_BUS_TYPE_PCIE
    assert nvml.nvmlDeviceGetCurrPcieLinkGeneration(gpu) == nvml.nvmlDeviceGetMaxPcieLinkGeneration(gpu) == 4
    assert nvml.nvmlDeviceGetCurrPcieLinkWidth(gpu) == nvml.nvmlDeviceGetMaxPcieLinkWidth(gpu) == 16
    assert nvml.nvmlDeviceGetMemoryBusWidth(gpu) == attribute(37)


def test_memory_follows_allocations(gpu):
    allocation = cuda.Malloc(c_uint64, 64 << 20)
    free, total = cuda.MemGetInfo(c_size_t, c_size_t)
    for info in (nvml.nvmlDeviceGetMemoryInfo(gpu), nvml.nvmlDeviceGetMemoryInfo(gpu, nvml.nvmlMemory_v2)):
        assert (info.total, info.free, info.used) == (total, free, total - free)
    (process,) = nvml.nvmlDeviceGetComputeRunningProcesses(gpu)
    assert (process.pid, process.usedGpuMemory) == (os.getpid(), total - free)
    short = (c_uint64 * 3)()
    assert raw.nvmlDeviceGetComputeRunningProcesses(gpu, byref(c_uint(1)), short) == 0
    assert list(short) == [os.getpid(), total - free, 0]
    assert nvml.nvmlSystemGetProcessName(process.pid) == sys.orig_argv[0]
    assert (
        nvml.nvmlDeviceGetGraphicsRunningProcesses(gpu)
        == nvml.nvmlDeviceGetMPSComputeRunningProcesses(gpu)
        == []
    )
    cuda.Free(allocation)


@pytest.mark.parametrize(
    "device, architecture, cores",
    [(75, "TURING", 64), (80, "AMPERE", 64), (89, "ADA", 128), (90, "HOPPER", 128), (120, "BLACKWELL", 128)],
)
def test_architectures(device, architecture, cores):
    script = """
        nvmlInit(); gpu = nvmlDeviceGetHandleByIndex(0); count = ctypes.c_int()
        print(*nvmlDeviceGetCudaComputeCapability(gpu), nvmlDeviceGetArchitecture(gpu))
        cuda.cudaDeviceGetAttribute(ctypes.byref(count), 16, 0)
        print(nvmlDeviceGetNumGpuCores(gpu) // count.value)
    """
    expected = [*divmod(device, 10), getattr(nvml, "NVML_DEVICE_ARCH_" + architecture), cores]
    assert run(script, PTXRUN_DEVICE=f"sm_{device}") == [str(it) for it in expected]


def test_a_child_can_start_cuda_after_its_parent_has_asked_nvml():
    script = """
        nvmlInit(); gpu = nvmlDeviceGetHandleByIndex(nvmlDeviceGetCount() - 1)
        nvmlDeviceGetUUID(gpu), nvmlDeviceGetName(gpu), nvmlSystemGetCudaDriverVersion()
        major, _ = nvmlDeviceGetCudaComputeCapability(gpu)
        memory = nvmlDeviceGetMemoryInfo(gpu)
        print(len(nvmlDeviceGetComputeRunningProcesses(gpu)), memory.used, flush=True)
        if os.fork() == 0:
            total, found = ctypes.c_size_t(), ctypes.c_int()
            print(cuda.cudaMemGetInfo(None, ctypes.byref(total)), total.value == memory.total)
            print(cuda.cudaDeviceGetAttribute(ctypes.byref(found), 75, 0), found.value == major)
        else:
            os.wait()
    """
    assert run(script) == ["0", "0", "0", "True", "0", "True"]


def test_hidden_devices_are_listed_and_all_are_peers():
    script = """
        nvmlInit(); text = ctypes.create_string_buffer(16); cuda.cudaDeviceGetPCIBusId(text, 16, 0)
        first, visible = nvmlDeviceGetHandleByIndex(0), nvmlDeviceGetHandleByPciBusId(text.value)
        print(nvmlDeviceGetCount(), nvmlDeviceGetIndex(visible))
        print(*(nvmlDeviceGetP2PStatus(first, visible, index) for index in range(3)))
        print(nvmlDeviceOnSameBoard(first, visible), nvmlDeviceGetBoardId(first) == nvmlDeviceGetBoardId(visible))
        level = nvmlDeviceGetTopologyCommonAncestor(first, visible)
        print(*map(nvmlDeviceGetIndex, nvmlDeviceGetTopologyNearestGpus(visible, level)))
    """
    peers = [str(it) for it in [nvml.NVML_P2P_STATUS_OK] * 2 + [nvml.NVML_P2P_STATUS_NOT_SUPPORTED]]
    assert run(script, PTXRUN_DEVICES="3", CUDA_VISIBLE_DEVICES="2") == [
        "3",
        "2",
        *peers,
        "False",
        "False",
        "0",
        "1",
    ]


def test_affinity_is_that_of_the_process(gpu):
    allowed = os.sched_getaffinity(0)
    for words in (
        nvml.nvmlDeviceGetCpuAffinity(gpu, 16),
        nvml.nvmlDeviceGetCpuAffinityWithinScope(gpu, 16, 0),
    ):
        assert {cpu for cpu in range(1024) if words[cpu // 64] >> cpu % 64 & 1} == allowed
    nvml.nvmlDeviceSetCpuAffinity(gpu)
    nvml.nvmlDeviceClearCpuAffinity(gpu)
    assert os.sched_getaffinity(0) == allowed


def test_modes_are_off_and_links_are_absent(gpu):
    modes = [f"Get{it}Mode" for it in ("Compute", "Persistence", "Display", "Virtualization", "Accounting")]
    others = ["GetBrand", "GetDisplayActive", "GetMultiGpuBoard", "GetMaxMigDeviceCount", "GetNumFans"]
    for name in [*modes, *others, "IsMigDeviceHandle"]:
        value = c_uint(7)
        assert (getattr(raw, "nvmlDevice" + name)(gpu, byref(value)), value.value) == (0, 0)
    assert nvml.nvmlDeviceGetMigMode(gpu) == [nvml.NVML_DEVICE_MIG_DISABLE] * 2
    assert nvml.nvmlGetExcludedDeviceCount() == nvml.nvmlUnitGetCount() == 0
    links, power = nvml.nvmlDeviceGetFieldValues(
        gpu, [nvml.NVML_FI_DEV_NVLINK_LINK_COUNT, nvml.NVML_FI_DEV_POWER_INSTANT]
    )
    assert (links.nvmlReturn, links.value.uiVal, power.nvmlReturn) == (0, 0, nvml.NVML_ERROR_NOT_SUPPORTED)
    old, new = nvml.c_nvmlGpuFabricInfo_t(state=7), nvml.c_nvmlGpuFabricInfoV_t()
    new.state = 7
    assert (
        raw.nvmlDeviceGetGpuFabricInfo(gpu, byref(old))
        == raw.nvmlDeviceGetGpuFabricInfoV(gpu, byref(new))
        == 0
    )
    assert old.state == new.state == nvml.NVML_GPU_FABRIC_STATE_NOT_SUPPORTED


def test_computing_is_not_confidential(gpu):
    settings = nvml.c_nvmlSystemConfComputeSettings_v1_t()
    assert nvml.nvmlSystemGetConfComputeSettings(ctypes.byref(settings)) == nvml.NVML_SUCCESS
    assert settings.ccFeature == nvml.NVML_CC_SYSTEM_FEATURE_DISABLED
    assert nvml.nvmlSystemGetConfComputeState().ccFeature == nvml.NVML_CC_SYSTEM_FEATURE_DISABLED


def test_nothing_is_measured_and_nothing_is_said(gpu, capfd):
    for name in ("PowerUsage", "UtilizationRates", "FanSpeed", "PerformanceState", "EccMode", "Serial"):
        assert error_of(getattr(nvml, "nvmlDeviceGet" + name), gpu) == nvml.NVML_ERROR_NOT_SUPPORTED
    for name in ("Temperature", "ClockInfo", "MaxClockInfo", "NvLinkState", "PcieThroughput"):
        assert getattr(raw, "nvmlDeviceGet" + name)(gpu, 0, byref(c_uint())) == nvml.NVML_ERROR_NOT_SUPPORTED
    assert [line for line in capfd.readouterr().err.splitlines() if ") = " not in line] == []


def test_no_sensor_or_link_has_a_reading(gpu):
    kinds = "Temperature|Thermal|Fan[A-Z]|Power|Energy|Clock|Utiliz|Ecc|Pcie(?!Link[GW])|NvLink|Inforom|Vbios|Samples|BAR1|Numa"
    names = set(re.findall(rf"\bnvmlDeviceGet\w*(?:{kinds})\w*(?=\()", read_header("nvml.h")))
    others = "Serial PerformanceState BoardPartNumber C2cModeInfoV MemoryAffinity MemoryErrorCounter"
    others += " MigDeviceHandleByIndex PlatformInfo ViolationStatus"
    names |= {"nvmlDeviceGet" + it for it in others.split()}
    assert len(names) > 60
    for name in names:
        assert getattr(raw, name)(gpu, None, None, None) == nvml.NVML_ERROR_NOT_SUPPORTED, name


def test_older_forms_answer_as_the_newest_do(gpu):
    found = ctypes.c_void_p()
    own = ctypes.cast(gpu, ctypes.c_void_p).value
    address = nvml.nvmlDeviceGetPciInfo(gpu).busId.encode()
    for name, key in [("Index", 0), ("PciBusId", address)]:
        assert (raw[f"nvmlDeviceGetHandleBy{name}"](key, byref(found)), found.value) == (0, own)
    cuda.Free(None)
    for name in ["Graphics%s", "Graphics%s_v2", "MPSCompute%s", "MPSCompute%s_v2", "Compute%s_v2"]:
        count, infos = c_uint(1), (c_uint64 * 3)()
        assert raw["nvmlDeviceGet" + name % "RunningProcesses"](gpu, byref(count), infos) == 0
        assert (count.value, infos[0]) == ((1, os.getpid()) if name[0] == "C" else (0, 0))


def test_bad_arguments(gpu):
    invalid = nvml.NVML_ERROR_INVALID_ARGUMENT
    assert error_of(nvml.nvmlDeviceGetHandleByIndex, nvml.nvmlDeviceGetCount()) == invalid
    assert error_of(nvml.nvmlDeviceGetHandleByPciBusId, "no bus") == invalid
    assert error_of(nvml.nvmlDeviceGetName, None) == invalid
    assert error_of(nvml.nvmlDeviceGetP2PStatus, gpu, gpu, 9) == invalid
    assert raw.nvmlDeviceGetMemoryInfo(gpu, None) == invalid
    assert error_of(nvml.nvmlDeviceGetHandleByPciBusId, "0000:7F:00.0") == nvml.NVML_ERROR_NOT_FOUND
    assert error_of(nvml.nvmlDeviceGetHandleByUUID, "GPU-0") == nvml.NVML_ERROR_NOT_FOUND
    assert error_of(nvml.nvmlDeviceGetMemoryInfo, gpu, 2) == nvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH
    assert (
        raw.nvmlDeviceGetUUID(gpu, ctypes.create_string_buffer(40), 40) == nvml.NVML_ERROR_INSUFFICIENT_SIZE
    )

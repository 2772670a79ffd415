"""cuDNN has versions and handles, and refuses the rest. The constants are those of `cudnn_graph.h`."""

from ctypes import CDLL, byref, c_char_p, c_int, c_size_t, c_void_p, create_string_buffer

from harness import cuda

BAD_PARAM, NOT_SUPPORTED = 2000, 3000
dnn = CDLL("libcudnn.so.9")
dnn.cudnnGetErrorString.restype = c_char_p


def last_error(capacity=200):
    text = create_string_buffer(b"?" * 200)
    dnn.cudnnGetLastErrorString(text, c_size_t(capacity))
    return text.value.decode()


def test_versions_agree():
    major, minor, patch = parts = c_int(), c_int(), c_int()
    assert [dnn.cudnnGetProperty(which, byref(part)) for which, part in enumerate(parts)] == [0, 0, 0]
    assert major.value == 9
    assert dnn.cudnnGetVersion() == 90000 + minor.value * 100 + patch.value
    assert dnn.cudnnGetCudartVersion() == cuda.DriverGetVersion(c_int)
    assert dnn.cudnnGetMaxDeviceVersion() >= 1200
    for part in ("Graph", "Ops", "Cnn", "Adv", "SubquadraticOps"):
        assert dnn[f"cudnn{part}VersionCheck"]() == 0


def test_a_handle_keeps_its_stream():
    handle, found, stream = c_void_p(), c_void_p(), c_void_p(cuda.StreamCreate(c_void_p))
    assert dnn.cudnnCreate(byref(handle)) == dnn.cudnnSetStream(handle, stream) == 0
    assert dnn.cudnnGetStream(handle, byref(found)) == 0
    assert found.value == stream.value
    assert dnn.cudnnDestroy(handle) == 0
    assert dnn.cudnnDestroy(handle) != 0


def test_a_computation_is_refused_by_name():
    assert dnn.cudnnConvolutionForward() == NOT_SUPPORTED
    assert dnn.cudnnGetErrorString(NOT_SUPPORTED) == b"CUDNN_STATUS_NOT_SUPPORTED"
    assert last_error().startswith("cudnnConvolutionForward is not implemented")
    assert last_error() == ""
    assert dnn.cudnnBackendExecute() == NOT_SUPPORTED
    assert last_error(capacity=6) == "cudnn"
    assert [dnn.cudnnBackendDestroyDescriptor(c_void_p(it)) for it in (0, 8)] == [0, BAD_PARAM]

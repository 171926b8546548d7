import functools
import gc
import logging

import pytest


@pytest.fixture(scope="session")
def _translations():
    from torch.onnx._internal.exporter._registration import onnxscript_apis

    return onnxscript_apis, functools.cache(onnxscript_apis.get_torchlib_ops)


@pytest.fixture
def quick_tracing(monkeypatch, _translations):
    """Spares each export a second of parsing the exporter's own source, and two costs that only a test run has.

    pytest listens to each logger that does not propagate, and for a listener torch describes all that it traces.
    The collector would go through what earlier tests have left.
    """
    monkeypatch.setattr(_translations[0], "get_torchlib_ops", _translations[1])
    monkeypatch.setattr(logging.getLogger("torch.__trace"), "propagate", True)
    gc.freeze()
    yield
    gc.unfreeze()

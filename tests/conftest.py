"""Fixtures for every test: the devices, and property tests that repeat exactly."""

import os

import hypothesis
import pytest

from minirain.backend import DeviceError, device_module

hypothesis.settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("repeatable")


def pytest_itemcollected(item: pytest.Item) -> None:
    """`pytest -m gpu` runs the GPU half of the tests."""
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    devices = [parameters.get(name) for name in ("device", "fast_path")]
    if "cuda" in [*devices, *getattr(item, "fixturenames", [])] or "stand_in" in item.path.parts:
        item.add_marker("gpu")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory: pytest.TempPathFactory) -> None:
    """Keep the tests' hundreds of loops out of the user's cache."""
    os.environ.setdefault("MINIRAIN_CACHE", str(tmp_path_factory.mktemp("loops")))


@pytest.fixture(scope="session")
def cuda() -> str:
    try:
        device_module("cuda")
    except DeviceError:
        pytest.skip("needs CuPy and a GPU")
    return "cuda"


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request: pytest.FixtureRequest) -> str:
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"


@pytest.fixture(params=["numpy", "numba", "cuda"])
def fast_path(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> str:
    """Each of the compiler's engines in turn. Gives the device that it runs on."""
    if request.param == "cuda":
        return request.getfixturevalue("cuda")
    if request.param == "numba":
        pytest.importorskip("numba")
    if os.environ.get("MINIRAIN_COMPILER") != "off":
        monkeypatch.setenv("MINIRAIN_COMPILER", request.param)
    return "cpu"


@pytest.fixture
def trained(monkeypatch):
    """The trials that really ran."""
    from minirain.experiments.runner import Runner

    trials, results = [], Runner._results

    def noting(self, new):
        trials.extend(new.values())
        return results(self, new)

    monkeypatch.setattr(Runner, "_results", noting)
    return trials

import gc
import shutil
from contextlib import contextmanager

import pytest

from fibo_model.networks.transformer import rope
from fibo_model.sampling import placement
from support import server
from support.card.memory import GIB, Card
from support.card.miniature import write_miniature
from support.card.runtime import computing_on, plugged_in


@pytest.fixture(scope="session")
def miniature(tmp_path_factory):
    return write_miniature(tmp_path_factory.mktemp("models") / "miniature")


@pytest.fixture
def card(monkeypatch):
    """`with card(16):` puts a simulated card of 16 GiB into this process."""
    monkeypatch.setattr(placement, "GIB", GIB)

    @contextmanager
    def installed(gib=1024, capability=8):
        simulated = Card(gib, capability)
        try:
            with plugged_in(simulated), computing_on(simulated):
                yield simulated
        finally:
            rope.cache_clear()
            gc.collect()

    return installed


@pytest.fixture(scope="session")
def start_comfyui(comfyui_root, tmp_path_factory, pytestconfig):
    """A real ComfyUI, with `folders` in models/fibo, on a simulated card or with --real-card on this machine's."""

    @contextmanager
    def start(folders, *flags, capability=8, needs_simulation=False):
        real = pytestconfig.getoption("--real-card")
        if real and (needs_simulation or capability < 8):
            pytest.skip("only a simulated card can be this one")
        base = tmp_path_factory.mktemp("comfyui")
        for folder in folders:
            shutil.copytree(folder, base / "models" / "fibo" / folder.name)
        launcher = () if real else ("-m", "support.card.launch", capability)
        environment = {} if real else {"PYTHONPATH": str(server.ROOT / "tests")}
        with server.comfyui(comfyui_root, base, *flags, launcher=launcher, environment=environment) as running:
            yield running

    return start

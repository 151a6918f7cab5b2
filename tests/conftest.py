import shutil
from types import SimpleNamespace

import pytest
from huggingface_hub import constants
from hypothesis import settings

from fibo_model.checkpoint.download import LONGEST_WAIT
from fibo_model.cli import main
from fibo_model.cli.comfyui import find_comfyui
from support import endpoint as endpoints
from support import hub, server, tiny, writers

constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT)  # for the tests' own downloads

settings.register_profile("quick", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--full-size", metavar="DIR", help="run the full-size test on this model, made first if absent")
    parser.addoption("--real-card", action="store_true", help="run tests/card on this machine's GPU")
    parser.addoption("--frontend", metavar="DIR", help="run on another frontend package's static folder")


def pytest_configure(config):
    config.addinivalue_line("markers", "both_renderers: run a browser test in the canvas renderer and in Nodes 2.0")


@pytest.fixture(scope="session")
def oracle():
    """diffusers' pipeline, with more blocks than encoder states."""
    return tiny.tiny_pipeline()


@pytest.fixture(scope="session")
def folder(oracle, tmp_path_factory):
    """The oracle in the published layout, sharded."""
    path = tmp_path_factory.mktemp("models") / "tiny"
    oracle.save_pretrained(path, max_shard_size="1MB")
    return path


@pytest.fixture(scope="session")
def shallow(tmp_path_factory):
    """Fewer blocks than states, a layer without RoPE, and latent statistics of its own."""
    statistics = [0.02 * i - 0.5 for i in range(48)], [0.5 + 0.02 * i for i in range(48)]
    pipeline, path = tiny.tiny_pipeline(1, 2, 5, statistics=statistics), tmp_path_factory.mktemp("models") / "shallow"
    pipeline.save_pretrained(path)
    return pipeline, path


@pytest.fixture(scope="session")
def vlm_folder(tmp_path_factory):
    """A random Qwen3-VL under the name of Bria's."""
    return writers.qwen3_vl(tmp_path_factory.mktemp("models") / "FIBO-vlm")


@pytest.fixture
def endpoint(tmp_path_factory, monkeypatch):
    """A scripted server, which the settings name `mine`."""
    with endpoints.scripted() as running:
        path = tmp_path_factory.mktemp("settings") / "endpoints.toml"
        path.write_text(endpoints.settings(running.url))
        monkeypatch.setenv("FIBO_ENDPOINTS", str(path))
        yield running


@pytest.fixture
def comfy_endpoint(comfy):
    with endpoints.scripted() as running:
        (comfy.base / "endpoints.toml").write_text(endpoints.settings(running.url))
        yield running


@pytest.fixture
def fibo(capsys):
    """Runs the command in this process."""

    def run(*arguments):
        capsys.readouterr()
        status = main([*map(str, arguments)])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def comfyui_root():
    return find_comfyui() or pytest.skip("ComfyUI was not found: run `make comfyui` to install it, or set COMFYUI_PATH")


@pytest.fixture(scope="session")
def comfy_hub():
    with hub.hub() as running:
        yield running


@pytest.fixture(scope="session")
def comfy(comfyui_root, folder, shallow, vlm_folder, comfy_hub, tmp_path_factory, pytestconfig):
    """`tiny` is in models/fibo; `shallow` is found through extra_model_paths.yaml."""
    base = tmp_path_factory.mktemp("comfyui")
    shutil.copytree(folder, base / "models" / "fibo" / "tiny")
    shutil.copytree(vlm_folder, base / "models" / "LLM" / "FIBO-vlm")
    extra = tmp_path_factory.mktemp("extra")
    shutil.copytree(shallow[1], extra / "elsewhere" / "shallow")
    (base / "extra.yaml").write_text(f"other:\n  base_path: {extra.as_posix()}\n  fibo: elsewhere\n")
    flags = "--cpu", "--extra-model-paths-config", base / "extra.yaml"
    if frontend := pytestconfig.getoption("--frontend"):
        flags += "--front-end-root", frontend
    environment = {"HF_ENDPOINT": comfy_hub.url, "HF_HOME": str(base / "hf"), "HF_TOKEN": ""}
    environment["FIBO_ENDPOINTS"] = str(base / "endpoints.toml")
    environment["TORCHINDUCTOR_CACHE_DIR"] = str(base / "inductor")
    (base / "endpoints.toml").write_text("[mine]\n")
    with server.comfyui(comfyui_root, base, *flags, environment=environment) as running:
        yield running

import threading

import pytest
from filelock import FileLock
from huggingface_hub import constants, file_download

from fibo_model.checkpoint.download import download
from fibo_model.errors import FiboError
from fibo_model.sampling.pipeline import Pipeline
from support.hub import files_of, hub


@pytest.fixture
def served(folder, monkeypatch, tmp_path):
    import huggingface_hub

    with hub() as running:
        running.files = files_of(folder) | {"pipeline.py": b"code", "vae/old.bin": b"pickle", "vae/../../x.json": b"{}"}
        monkeypatch.setattr(constants, "ENDPOINT", running.url)
        template = running.url + "/{repo_id}/resolve/{revision}/{filename}"
        for module in (constants, file_download):  # huggingface_hub 0.x has a copy in the second
            monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no token"))
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", running.url)
        monkeypatch.delenv("HF_TOKEN", raising=False)
        yield running


def test_only_the_models_data_is_fetched_and_only_once(fibo, served, folder, tmp_path):
    assert fibo("download", "fibo-LITE", "--out", tmp_path).out.strip() == str(tmp_path / "Fibo-lite")
    assert files_of(tmp_path / "Fibo-lite") == files_of(folder)
    assert [path.name for path in tmp_path.iterdir()] == ["Fibo-lite"]
    served.requests.clear()
    assert fibo("download", "Fibo-lite", "--out", tmp_path).status == 0
    assert not [path for method, path, _ in served.requests if method == "GET" and "resolve" in path]


def test_a_mirrors_timeout_of_years_is_taken(fibo, served, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    assert fibo("download", "FIBO", "--out", tmp_path).status == 0
    assert files_of(tmp_path / "FIBO") == files_of(folder)


def test_resume(fibo, served, folder, tmp_path):
    served.spoil = lambda data: data[:100_000]
    assert "Start it again to resume" in fibo("download", "FIBO", "--out", tmp_path).err
    with pytest.raises(FiboError, match="not finished"):
        Pipeline.load(tmp_path / "FIBO")
    served.spoil = lambda data: data
    served.requests.clear()
    assert fibo("download", "FIBO", "--out", tmp_path).status == 0
    assert "bytes=100000-" in [part for *_, part in served.requests]
    assert files_of(tmp_path / "FIBO") == files_of(folder)


def test_damage_is_noticed(fibo, served, tmp_path):
    served.spoil = lambda data: b"x" + data[1:]
    assert "arrived damaged" in fibo("download", "FIBO", "--out", tmp_path).err
    assert {*files_of(tmp_path)} - {"FIBO/download-unfinished.lock"} == {"FIBO/download-unfinished"}


def test_a_gated_model_gets_the_licence_page_and_the_login(fibo, served, tmp_path, monkeypatch):
    served.token = "hf_test"
    result = fibo("download", "FIBO", "--out", tmp_path)
    assert result.status == 2
    assert "https://huggingface.co/briaai/FIBO" in result.err
    assert "hf auth login" in result.err
    monkeypatch.setenv("HF_TOKEN", "hf_test")
    assert fibo("download", "FIBO", "--out", tmp_path).status == 0


def test_only_named_models(fibo, served, tmp_path):
    assert "Choose from FIBO" in fibo("download", "../other", "--out", tmp_path).err
    assert served.requests == []


def test_a_download_outlives_its_signed_address(fibo, served, folder, tmp_path):
    def cut_short_and_expire(data):
        served.signature += len(data) > 500_000
        return data if served.signature % 2 else data[:100_000]

    served.signature, served.spoil = 1, cut_short_and_expire
    assert fibo("download", "FIBO", "--out", tmp_path).status == 0
    assert files_of(tmp_path / "FIBO") == files_of(folder) and served.signature > 2


def test_a_stalled_download_can_be_cancelled(served, tmp_path):
    stalled, cancelled = threading.Event(), threading.Event()

    def stall(data):
        stalled.set()
        cancelled.wait(30)
        return data

    def cancel(*_):
        if stalled.is_set():
            raise KeyboardInterrupt

    served.spoil = stall
    with pytest.raises(KeyboardInterrupt):
        download("FIBO", tmp_path, cancel)
    assert not any(files_of(tmp_path).values())  # so the server had not answered yet
    cancelled.set()


def test_a_users_own_file_and_another_download_are_left_alone(fibo, served, tmp_path):
    (own := tmp_path / "FIBO" / "transformer" / "config.json").parent.mkdir(parents=True)
    own.write_text("{}")
    assert "is not the published file" in fibo("download", "FIBO", "--out", tmp_path).err
    assert files_of(tmp_path) == {"FIBO/transformer/config.json": b"{}"}
    own.unlink()
    with FileLock(tmp_path / "FIBO" / "download-unfinished.lock"):
        assert "by another process" in fibo("download", "FIBO", "--out", tmp_path).err

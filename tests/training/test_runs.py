"""Whole runs, mostly through `fibo train`."""

import copy
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from fibo_model.checkpoint.files import read_metadata
from fibo_model.errors import FiboError
from fibo_model.sampling.pipeline import Pipeline
from fibo_model.training.config import DatasetSettings, TrainConfig
from fibo_model.training.dataset import read_dataset
from fibo_model.training.loop import Cancelled, Monitor
from fibo_model.training.run_folder import run_name
from fibo_model.training.stages import train
from support.captions import LIGHTHOUSE, POSTER
from support.data import mixed_pairs, write_dataset
from support.scorers import dinov2
from support.tiny import psnr, reference

QUICK = {"size": 64, "steps": 4, "rank": 2, "learning_rate": 1e-3, "accumulation": 2}


@pytest.fixture
def data(tmp_path):
    return mixed_pairs(tmp_path / "data")


@pytest.fixture
def command(folder, data, tmp_path):
    """The arguments of `fibo train` for a run in the folder `name`."""

    def arguments(name, model=folder, data=data, **settings):
        config = tmp_path / f"{name}.toml"
        config.write_text("\n".join(f"{key} = {json.dumps(value)}" for key, value in (QUICK | settings).items()))
        options = {"--model": model, "--data": data, "--out": tmp_path / name, "--config": config, "--dtype": "float32"}
        return ["train", *(str(part) for option in options.items() for part in option)]

    return arguments


@pytest.fixture
def trained(fibo, command):
    def run(name, **settings):
        result = fibo(*command(name, **settings))
        assert result.status == 0, result.err
        return Path(result.out.strip())

    return run


def weights(result):
    return load_file(result / "transformer" / "diffusion_pytorch_model.safetensors" if result.is_dir() else result)


def test_sigkill_and_resume_equals_never_stopping(fibo, command, trained, data, tmp_path):
    settings = {
        "steps": 14,
        "save_every": 3,
        "start_size": 32,
        "size_shares": [1, 2],
        "batch_growth": 2,
        "accumulation": 1,
    }
    settings |= {
        "validation": 0.2,
        "validate_every": 5,
        "prior_weight": 1,
        "prior_images": 2,
        "field_dropout": 0.5,
        "text_cache_gb": 0,
    }
    settings |= {"trigger": "zxq", "subject": "style", "continue_from": str(trained("first", steps=1))}
    Image.linear_gradient("L").resize((64, 64)).save(data / "0_mask.png")
    (data / "4_more").mkdir()
    Image.radial_gradient("L").save(data / "4_more" / "a.png")
    (data / "metadata.csv").unlink()
    process = subprocess.Popen([sys.executable, "-I", "-m", "fibo_model", *command("killed", **settings)])
    while not list((tmp_path / "killed").glob("checkpoints/*.checkpoint")):
        assert process.poll() is None
        time.sleep(0.01)
    process.kill()
    process.wait()
    resumed = fibo(*command("killed", **settings))
    assert "Resuming after step" in resumed.err
    assert "loss mask: 1" in resumed.err and "repeated 4 times" in resumed.err
    trained("whole", **settings)
    for name in ("lora.safetensors", "lora-best.safetensors"):
        torch.testing.assert_close(
            weights(tmp_path / "killed" / name), weights(tmp_path / "whole" / name), rtol=0, atol=0
        )


class CancelAt(Monitor):
    def __init__(self, step):
        self.step, self.done = step, []

    def stepped(self, losses, steps, seconds_left):
        self.done.append(len(losses))

    def cancelled(self):
        return self.step in self.done


@pytest.mark.parametrize("settings", [{"stage": "dpo", "base_8bit": True}, {"stage": "pretrain", "optimizer": "muon"}])
def test_cancel_saves_first(folder, data, tmp_path, settings):
    pipeline, config = Pipeline.load(folder, torch.float32), TrainConfig(**QUICK, **settings)
    before, dataset = copy.deepcopy(pipeline.transformer.state_dict()), read_dataset(data, DatasetSettings())
    with pytest.raises(Cancelled):
        train(pipeline, dataset, config, tmp_path / "a", CancelAt(2))
    resumed = train(pipeline, dataset, config, tmp_path / "a", monitor := CancelAt(None))
    whole = train(pipeline, dataset, config, tmp_path / "b")
    assert (monitor.done, resumed.record.losses) == ([3, 4], whole.record.losses)
    torch.testing.assert_close(weights(resumed.path), weights(whole.path), rtol=0, atol=0)
    torch.testing.assert_close(pipeline.transformer.state_dict(), before, rtol=0, atol=0)


SHARDED = {
    "stage": "pretrain",
    "repa_weight": 1,
    "repa_share": 0.5,
    "clip_norm": 0.1,
    "sample_every": 3,
    "save_every": 2,
}


@pytest.mark.parametrize("settings", [{}, SHARDED], ids=["lora", "fsdp"])
def test_two_processes_match_one(command, trained, tmp_path, settings):
    if settings:
        dinov2(tmp_path / "dino")
        settings = settings | {"repa_model": str(tmp_path / "dino")}
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = [Path(sys.executable).with_name("accelerate"), "launch", "--multi_gpu", "--num_processes", "2"]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", str(port), "--no_python"]
    launch += [Path(sys.executable).with_name("fibo"), *command("two", **settings)]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(launch, capture_output=True, text=True, timeout=300, env=environment)
    assert done.returncode == 0, done.stderr
    two, one = weights(Path(done.stdout.strip())), weights(trained("one", accumulation=2, batch_size=2, **settings))
    start = weights(trained("start", **settings | {"learning_rate": 0}))
    moved, apart = (torch.cat([(one[k] - other[k]).flatten() for k in one]).norm() for other in (start, two))
    assert apart < moved / 100


def test_a_lora_carries_its_settings_and_gives_its_sample_in_diffusers(fibo, trained, oracle, folder, tmp_path):
    lora = trained("run", sample_every=4, sample_caption="a zebra", seed=7, learning_rate=0.02)
    assert lora.parent == tmp_path / "run"
    settings = json.loads(read_metadata(lora)["fibo_training"])
    assert (settings["format"], settings["rank"], settings["learning_rate"], settings["images"]) == (1, 2, 0.02, 5)
    [sample] = (Image.open(path) for path in (tmp_path / "run" / "samples").glob("*.png"))
    theirs = copy.deepcopy(oracle)
    theirs.load_lora_weights(lora)
    assert psnr(sample, reference(theirs, sample.info["fibo_caption"], steps=50)[0]) > 50
    assert psnr(sample, reference(oracle, sample.info["fibo_caption"], steps=50)[0]) < 35


def test_an_earlier_result_is_never_overwritten(trained):
    first = trained("run")
    content = first.read_bytes()
    assert trained("run") == first
    assert trained("run", seed=1).name == "lora-2.safetensors"
    assert first.read_bytes() == content


def test_a_changed_image_or_vae_is_encoded_again(trained, data, shallow, tmp_path):
    def cached():
        return len(list((tmp_path / "run" / "latents").rglob("*.latent")))

    trained("run")
    trained("run", seed=1)
    assert cached() == 5
    Image.new("RGB", (64, 64)).save(data / "0.png")
    assert (trained("run").name, cached()) == ("lora-3.safetensors", 6)
    trained("run", model=shallow[1])
    assert cached() == 11


def test_a_non_finite_loss_keeps_the_last_good_checkpoint(folder, data, tmp_path):
    pipeline = Pipeline.load(folder, torch.float32)

    class Spoil(Monitor):
        def stepped(self, losses, steps, seconds_left):
            if len(losses) == 3:
                pipeline.transformer.x_embedder.bias.fill_(torch.nan)

    with pytest.raises(FiboError, match="not finite at step 4"):
        train(pipeline, read_dataset(data, DatasetSettings()), TrainConfig(**QUICK, save_every=1), tmp_path, Spoil())
    [checkpoint] = tmp_path.glob("checkpoints/*")
    assert len(json.loads(read_metadata(checkpoint)["fibo_run"])["losses"]) == 2
    assert all(tensor.isfinite().all() for tensor in load_file(checkpoint).values())
    assert not list(tmp_path.glob("*.safetensors"))


def test_pretrain_with_repa_and_growing_sizes(trained, tmp_path):
    dinov2(tmp_path / "dino")
    common = {"stage": "pretrain", "steps": 20, "start_size": 32, "learning_rate": 3e-3}
    results = (
        trained("plain", **common),
        trained("repa", repa_weight=1, repa_share=0.8, repa_model=str(tmp_path / "dino"), **common),
    )
    plain, aligned = (
        json.loads(read_metadata(next(r.parent.glob("checkpoints/*")))["fibo_run"])["losses"] for r in results
    )
    assert aligned[15] < plain[15] - 0.3  # the cosine has risen
    assert aligned[16] == pytest.approx(plain[16], abs=0.3)  # and is no longer counted
    assert {path.stem.split("-")[1] for path in (tmp_path / "repa").rglob("*.latent")} >= {"32x32", "64x64"}
    assert Pipeline.load(results[1]).transformer.config.blocks == 5


def test_full_length_captions_in_brias_table_train_with_the_defaults(fibo, tmp_path):
    rows = [(json.loads(text), Image.new("RGB", (1024, 1024), "teal")) for text in (LIGHTHOUSE, POSTER)]
    data = write_dataset(tmp_path / "data", rows)
    result = fibo("train", "--model", "demo", "--data", data, "--out", tmp_path, "--steps", 1)
    assert "Usable: 2" in result.err and "Bad rows: 0" in result.err
    assert result.out.strip() == str(tmp_path / "lora.safetensors")
    assert (tmp_path / "dataset.png").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learningrate": 1}, "Did you mean learning_rate?"),
        ({"size": 100}, "multiple of 16"),
        ({"stage": "pretrain", "base_8bit": True}, "frozen"),
        ({"stage": "pretrain", "repa_weight": 0.1}, "DINOv2"),
        ({"take": "best"}, "Set validation"),
        ({"blocks": "3-9"}, "within 0-4"),
        ({"prior_weight": 1}, "needs a trigger"),
        ({"log_with": ["wandb"]}, "not installed"),
        ({"start_size": 32, "size_shares": "1"}, "each size: 32, 64"),
        ({"keep_best": 50}, "aesthetic_model"),
        ({"trigger": "x" * 3000}, "Bad rows in the dataset: 5"),
    ],
)
def test_mistakes(fibo, command, settings, message):
    result = fibo(*command("run", **settings))
    assert result.status == 2
    assert message in result.err.splitlines()[-1]


def test_a_stored_run_keeps_its_name():
    """Checkpoints on users' disks are found by this name."""
    config = TrainConfig(size=1024, steps=500, save_every=7)
    assert run_name("lora", config, 4, ("transformer", "vae"), [("image", "caption", None)]) == "lora-8b99170655"

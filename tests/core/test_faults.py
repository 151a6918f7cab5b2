"""A full disk, SIGKILL and Ctrl+C in each command that writes for long. The same command then ends the job."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
from PIL import Image
from safetensors.torch import load_file

from support.data import mixed_pairs
from support.endpoint import streamed
from support.hub import files_of, hub
from support.writers import EXAMPLE

resource = pytest.importorskip("resource", reason="signals and file size limits are POSIX's")
# Sends a signal as a file is about to get its name, which is when most could be lost.
SIGNALLED = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits one that ignores it
renames = []
def watch(event, arguments):
    if event == "os.rename" and str(arguments[1]).startswith(sys.argv[2]) and "partial" not in str(arguments[1]):
        renames.append(arguments)
        if len(renames) == int(os.environ["RENAME"]):
            os.kill(os.getpid(), int(sys.argv[1]))
sys.addaudithook(watch)
from fibo_model.cli import main
sys.exit(main(sys.argv[3:]))
"""


@pytest.fixture(params=["download", "convert", "inspire", "train"])
def job(request, folder, endpoint, tmp_path):
    """`rename` is the file to strike at, and `room` the size from which a write fails."""
    out = tmp_path / "out"
    if request.param == "download":
        with hub() as served:
            served.files = files_of(folder)
            environment = {"HF_ENDPOINT": served.url, "HF_TOKEN": "", "HF_HOME": str(tmp_path / "hf")}
            yield SimpleNamespace(
                command=["download", "FIBO", "--out", out], out=out, env=environment, rename=3, room=99_999
            )
        return
    if request.param == "inspire":
        shutil.copytree(mixed_pairs(tmp_path / "data"), out, ignore=shutil.ignore_patterns("*.csv", "*worse*"))
        endpoint.script = [streamed(EXAMPLE)]
    (tmp_path / "t.toml").write_text("steps = 6\nsize = 64\nrank = 2\nsave_every = 2\naccumulation = 1")
    data = ["--data", mixed_pairs(tmp_path / "pairs"), "--config", tmp_path / "t.toml"]
    command, rename, room = {
        "convert": (["convert", folder, "--quantize", "int8", "--out", out], 2, 2_000_000),
        "inspire": (["inspire", out, "--vlm", "mine"], 3, 500),
        "train": (["train", "--model", folder, *data, "--out", out], 7, 20_000),
    }[request.param]
    yield SimpleNamespace(command=command, out=out, env={}, rename=rename, room=room)


def run(job, stop=0, room=resource.RLIM_INFINITY):
    return subprocess.run(
        [sys.executable, "-I", "-B", "-c", SIGNALLED, str(int(stop)), *map(str, [job.out, *job.command])],
        env=os.environ | job.env | {"RENAME": str(job.rename)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )


def results_in(folder):
    """A tracker's log grows in place."""
    return {name: data for name, data in files_of(folder).items() if "tfevents" not in name}


def whole_files(folder):
    """Opens each file that has its final name."""
    files = {name: data for name, data in results_in(folder).items() if not re.search("partial|unfinished", name)}
    for name in files:
        if name.endswith((".safetensors", ".checkpoint", ".latent")):
            load_file(folder / name)
        elif name.endswith(".json"):
            json.loads(files[name])
        else:
            Image.open(folder / name).load()
    return files


def test_each_fault_in_turn_loses_nothing(job):
    full = run(job, room=job.room)
    assert full.returncode == 2 and "too large" in full.stderr.splitlines()[-1], full.stderr
    kept = whole_files(job.out)
    for stop, status in ((signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130), (0, 0)):
        result = run(job, stop)
        assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
        now = whole_files(job.out)
        assert all(now[name] == data for name, data in kept.items() if "checkpoint" not in name)
        kept, job.rename = now, 1
    assert kept.keys() == results_in(job.out).keys()

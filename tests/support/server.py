"""A real ComfyUI with the pack, in a folder of its own, and graphs for it."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from contextlib import contextmanager
from pathlib import Path

import websocket
from PIL import Image
from safetensors.torch import load_file

ROOT = Path(__file__).parents[2]
PACK = "ComfyUI-FIBO - café"  # its folder in custom_nodes


class RunFailed(Exception):
    pass


class Node(str):
    """A node's id. Indexing it gives a link to that output."""

    def __getitem__(self, slot):
        return [str(self), slot]


class Graph(dict):
    """`graph.KSampler(seed=1, …)` adds a node."""

    def __getattr__(self, kind):
        def add(**inputs):
            node = Node(len(self) + 1)
            self[node] = {"class_type": kind, "inputs": inputs}
            return node

        return add

    def sampler(self, model, positive, negative, latent, steps=4, cfg=5.0, seed=7, denoise=1.0, sampler_name="euler"):
        links = {"model": model, "positive": positive, "negative": negative, "latent_image": latent}
        settings = {"steps": steps, "cfg": cfg, "seed": seed, "denoise": denoise, "sampler_name": sampler_name}
        return self.KSampler(**links, **settings, scheduler="simple")[0]

    def empty(self, width=64, height=64, batch=1):
        return self.FiboEmptyLatent(size="custom", width=width, height=height, batch_size=batch)[0]

    def show(self, latent, vae):
        return self.PreviewImage(images=self.VAEDecode(samples=latent, vae=vae)[0])


class Server:
    def __init__(self, base, port, process):
        self.base, self.address, self.process = base, f"127.0.0.1:{port}", process

    @property
    def log(self):
        return (self.base / "log.txt").read_text(errors="replace")

    def path(self, *parts):
        path = self.base.joinpath(*parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def request(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"http://{self.address}{path}", data, {"Content-Type": "application/json"})
        try:
            with urllib.request.urlopen(request, timeout=60) as reply:
                return json.loads(reply.read() or "null")
        except urllib.error.HTTPError as error:
            raise RunFailed(error.read().decode()) from None

    def run(self, graph, on_message=lambda message: None, timeout=300):
        """The outputs by node id. `on_message` sees each websocket message: a dict, or bytes for a preview."""
        client = uuid.uuid4().hex
        connection = websocket.create_connection(f"ws://{self.address}/ws?clientId={client}", timeout=timeout)
        try:
            queued = self.request("/prompt", {"prompt": graph, "client_id": client})
            if queued["node_errors"]:
                raise RunFailed(json.dumps(queued["node_errors"]))
            while True:
                message = connection.recv()
                message = json.loads(message) if isinstance(message, str) else message
                on_message(message)
                if message == {"type": "executing", "data": {"node": None, "prompt_id": queued["prompt_id"]}}:
                    break
        finally:
            connection.close()
        history = self.request(f"/history/{queued['prompt_id']}")[queued["prompt_id"]]
        for kind, data in history["status"]["messages"]:
            if kind == "execution_error":
                raise RunFailed(data["exception_message"] + "".join(data["traceback"][-4:]))
            if kind == "execution_interrupted":
                raise RunFailed("interrupted")
        return history["outputs"]

    def file(self, entry):
        return self.base / entry["type"] / entry["subfolder"] / entry["filename"]

    def pictures(self, output):
        return [Image.open(self.file(entry)).copy() for entry in output["images"]]

    def images(self, graph, node, **options):
        return self.pictures(self.run(graph, **options)[node])

    def latent(self, output):
        return load_file(self.file(output["latents"][0]))["latent_tensor"]


@contextmanager
def comfyui(root, base, *flags, environment=None, launcher=()):
    """`launcher` are Python's arguments before main.py."""
    (base / "custom_nodes").mkdir(parents=True)
    (base / "custom_nodes" / PACK).symlink_to(ROOT, target_is_directory=True)
    if (gguf := root / "custom_nodes" / "ComfyUI-GGUF").is_dir():
        (base / "custom_nodes" / gguf.name).symlink_to(gguf, target_is_directory=True)
    (base / "user").mkdir()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        sys.executable,
        *launcher,
        root / "main.py",
        "--base-directory",
        base,
        "--port",
        port,
        "--disable-api-nodes",
    ]
    command += ["--database-url", "sqlite:///:memory:", "--preview-method", "latent2rgb", *flags]
    with (base / "log.txt").open("w") as log:
        env = os.environ | (environment or {})
        process = subprocess.Popen([*map(str, command)], cwd=root, stdout=log, stderr=log, env=env)
    server = Server(base, port, process)
    try:
        deadline = time.monotonic() + 180
        while "To see the GUI" not in server.log:
            assert process.poll() is None and time.monotonic() < deadline, server.log
            time.sleep(0.2)
        yield server
    finally:
        process.kill()
        process.wait()

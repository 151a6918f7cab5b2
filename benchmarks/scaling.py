"""Every node and command on a small, a middling and a large input, with the demo model and an instant endpoint.

The models cost so little that what shows is the pack's own overhead, and how it grows.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import psutil
from common import row

from fibo_model.caption import to_wire
from fibo_model.cli.comfyui import find_comfyui
from fibo_model.demo.scenes import draw
from fibo_model.demo.wording import describe
from fibo_model.expand.request import MAX_INPUT
from fibo_model.sampling.pipeline import Pipeline
from support import endpoint
from support.data import scenes
from support.scorers import aesthetic_predictor, dinov2
from support.server import Graph, comfyui


class Scale(NamedTuple):
    size: int
    tokens: int
    batch: int
    images: int


SCALES = [Scale(256, 50, 1, 8), Scale(1024, 1000, 2, 300), Scale(2048, 2600, 8, 3000)]


def caption_of(tokens):
    count, things = Pipeline.load("demo").tokenizer.count, [t for s in scenes(99, 0) for t in describe(s)["objects"]]
    captions = (to_wire({"short_description": "a red circle", "objects": things[:n]}) for n in range(len(things)))
    return max((text for text in captions if count(text) <= tokens and len(text) < MAX_INPUT - 200), key=len)


def findable(caption):
    """With five objects at most: the time to find them grows with their number, which has a limit."""
    return to_wire((data := json.loads(caption)) | {"objects": data.get("objects", [])[:5]})


def fill(folder, count, captioned):
    folder.mkdir(parents=True)
    drawings = [(draw(scene).resize((320, 240)), describe(scene)) for scene in scenes(8, 1)]
    for index in range(count):
        image, caption = drawings[index % 8]
        image.putpixel((index % 320, index // 320), (0, 0, 0))
        image.save(folder / f"{index}.jpg", quality=95)
        if captioned:
            (folder / f"{index}.json").write_text(json.dumps(caption))


def graph(scale, caption, name):
    g, sides = Graph(), {"width": scale.size, "height": scale.size}
    loader, vlm = g.FiboLoader(model="demo"), g.FiboVLMLoader(model="endpoint: mine")[0]
    model, clip, vae = (loader[i] for i in range(3))
    edited = g.FiboCaptionEditor(state=caption)[0]
    changed = g.FiboSetAttribute(caption=edited, path="background_setting", value="navy")[0]
    g.PreviewAny(source=g.FiboGetAttribute(caption=changed, path="objects")[0])
    g.FiboCaptionDiff(before=edited, after=g.FiboTakeSections(caption=edited, source=changed, objects=True)[0])
    g.FiboSaveCaption(caption=changed, filename_prefix="c")
    text = g.FiboTextEncode(clip=clip, caption=changed)
    latent = g.sampler(model, text[0], text[1], g.empty(scale.size, scale.size, scale.batch), steps=1, cfg=2)
    images = g.VAEDecode(samples=latent, vae=vae)[0]
    g.FiboSaveImage(images=images, caption=text[2], filename_prefix="i")
    other = g.EmptyImage(**sides, batch_size=scale.batch, color=255)[0]
    g.FiboChangeMap(before=other, after=images, caption_before=edited, caption_after=changed)
    g.FiboTaBR(originals=images, images_a=images, images_b=other, dino_model="dino")
    one = g.ImageFromBatch(image=images, batch_index=0, length=1)[0]
    g.PreviewAny(source=g.FiboEditEncode(clip=clip, vae=vae, image=one, caption="Make it blue.")[2])
    picture = {"model": model, "clip": clip, "vae": vae, "image": one, "caption": (few := findable(caption))}
    boxes = g.FiboFind(**picture)[1]
    g.PreviewImage(images=g.FiboExtend(**picture, bboxes=boxes, aspect="16:9", steps=1)[0])
    g.PreviewImage(images=g.FiboUpscale(**picture, bboxes=boxes, scale=2, steps=1)[0])
    added = g.FiboSetAttribute(caption=few, path="objects[0].shape_and_color", value="pink ring")[0]
    g.PreviewImage(images=g.FiboRedraw(**picture | {"caption": added}, before=few, steps=1)[0])
    sweep = g.FiboSweep(caption=changed, path="context", values="\n".join(map(str, range(8 * scale.batch))))
    cells = g.EmptyImage(width=256, height=256, batch_size=1, color=g.StringLength(string=sweep[0])[0])[0]
    g.PreviewImage(images=g.FiboSweepGrid(images=cells, layout=sweep[1])[0])
    g.PreviewAny(source=g.FiboGenerate(vlm=vlm, idea=name)[0])
    g.PreviewAny(source=g.FiboRefine(vlm=vlm, caption=changed, instruction="At night.")[0])
    g.PreviewAny(source=g.FiboInspire(vlm=vlm, image=images)[0])
    g.FiboInspireFolder(vlm=vlm, folder=f"bare {name}")
    g.PreviewAny(source=g.FiboLoadCaptions(source=f"set {name}/")[1])
    data = g.FiboScoreDataset(dataset=g.FiboDataset(folder=f"set {name}")[0], aesthetic_model="aesthetic")[0]
    g.FiboTrain(model=model, clip=clip, vae=vae, dataset=data, name=name, steps=2, size=128)
    return g


def node_times(server, g):
    seconds, last, most = Counter(), [None, 0.0], [0]

    def watch(message):
        most[0] = max(most[0], psutil.Process(server.process.pid).memory_info().rss)
        if isinstance(message, dict) and message["type"] == "executing":
            seconds[last[0]] += time.perf_counter() - last[1]
            last[:] = g.get(message["data"]["node"], {}).get("class_type"), time.perf_counter()

    server.run(g, watch, timeout=3600)
    ours = {kind: f"{s:.2f} s" for kind, s in seconds.items() if str(kind).startswith(("Fibo", "KS", "VAE"))}
    return ours | {"the server's memory": f"{most[0] / 1e9:.1f} GB"}


def command_times(scale, base, name):
    data, out, file = base / "input" / f"set {name}", base / f"out {name}", base / f"{name}.json"
    model, image = ["--model", "demo"], out / "a.png"
    few = findable(file.read_text())
    located, ring = [image, "--caption", few, *model], "objects[0].shape_and_color=ring"
    commands = {
        "caption": [file, "--set", "context=none"],
        "generate": [file, *model, "--size", scale.size, "--steps", 1, "--out", image],
        "changes": [image, image],
        "find": located,
        "redraw": [image, *model, "--before", few, "--set", ring, "--steps", 1, "--out", out / "r.png"],
        "upscale": [*located, "--scale", 2, "--steps", 1, "--out", out / "u.png"],
        "extend": [*located, "--aspect", "16:9", "--steps", 1, "--out", out / "e.png"],
        "expand": ["a fox", "--vlm", "mine"],
        "refine": [file, "At night.", "--vlm", "mine"],
        "inspire": [image, "--vlm", "mine"],
        "train": [*model, "--data", data, "--out", out / "run", "--steps", 2, "--size", 128],
        "tabr": [data, *model, "--out", out / "t", "--steps", 1, "--size", 128, "--dino", base / "models/fibo/dino"],
        "convert": ["demo", "--quantize", "int8", "--out", out],
    }
    for command, arguments in commands.items():
        start = time.perf_counter()
        done = subprocess.run([sys.executable, "-m", "fibo_model", command, *map(str, arguments)], capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        yield f"fibo {command}", f"{time.perf_counter() - start:.2f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="the large input too, which takes several minutes")
    table, scales = defaultdict(list), SCALES if parser.parse_args().large else SCALES[:2]
    with tempfile.TemporaryDirectory() as scratch, endpoint.scripted() as remote:
        base = Path(scratch)
        os.environ["FIBO_ENDPOINTS"] = str(base / "endpoints.toml")
        (base / "endpoints.toml").write_text(endpoint.settings(remote.url))
        dinov2(base / "models" / "fibo" / "dino")
        aesthetic_predictor(base / "models" / "fibo" / "aesthetic")
        with comfyui(find_comfyui(), base, "--cpu") as server:
            for name, scale in (("warm-up", SCALES[0]._replace(size=128)), *zip("abc", scales)):
                fill(base / "input" / f"set {name}", scale.images, True)
                fill(base / "input" / f"bare {name}", scale.images, False)
                (base / f"{name}.json").write_text(caption := caption_of(scale.tokens).replace("red", name, 1))
                times = node_times(server, graph(scale, caption, name))
                for what, figure in [*times.items(), *command_times(scale, base, name)] if name in "abc" else ():
                    table[what].append(figure)
    row("", *(f"{s.size}², {s.tokens} tokens, batch {s.batch}, {s.images} images" for s in scales))
    for what, figures in sorted(table.items()):
        row(what, *figures)

"""What a pass of LoRA training uploads to a simulated card. Sizes are in GiB at full scale."""

from contextlib import suppress

from PIL import Image

from fibo_model.caption import to_wire
from fibo_model.data.pictures import Picture
from fibo_model.sampling.pipeline import Pipeline
from fibo_model.training.config import TrainConfig
from fibo_model.training.dataset import Dataset
from fibo_model.training.examples import Example
from fibo_model.training.loop import Cancelled, Monitor
from fibo_model.training.stages import train
from support.card.memory import GIB
from support.card.miniature import CAPTION, SIZE

RANK_32 = {"rank": 1, "accumulation": 1, "caption_dropout": 0}  # at this width
SCALE = GIB / 2**30


def passes_on(card, gib, miniature, out, captions, ram_gb=4, **settings):
    """Two passes of a run over so many captions. The first one also fetches the modulation for the next 256."""
    picture, text = Picture.of(Image.new("RGB", (SIZE, SIZE))), CAPTION["short_description"]
    wires = (to_wire({"short_description": f"{number:04}{text[4:]}"}) for number in range(captions))
    budgets = {"text_cache_gb": ram_gb * SCALE, "text_disk_gb": 64 * SCALE}
    config, uploaded, notes = TrainConfig(**RANK_32 | budgets | settings, steps=captions), [], []

    class Watch(Monitor):
        note = staticmethod(notes.append)

        def stepped(self, *_):
            uploaded.append(simulated.uploaded / GIB)

        def cancelled(self):
            return len(uploaded) == 2

    with card(gib) as simulated, suppress(Cancelled):
        train(Pipeline.load(miniature), Dataset([Example("", picture, wire) for wire in wires]), config, out, Watch())
    return {"before": uploaded[0], "pass": uploaded[1] - uploaded[0], "peak": simulated.peak / GIB, "said": notes[-1]}

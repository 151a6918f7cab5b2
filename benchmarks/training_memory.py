"""What a 1024² LoRA with 200 captions takes of a simulated card, at full depth. GB are 2³⁰ bytes."""

import argparse
import tempfile
from pathlib import Path

from common import row

from support.card.miniature import write_miniature
from support.card.runtime import simulated_card
from support.card.training import passes_on

DESKTOP = 0.5
CARDS = [(24, {}), (24, {"base_8bit": True}), (16, {}), (16, {"base_8bit": True}), (12, {"base_8bit": True})]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--captions", type=int, default=200, help="on the first card; the others get 4, on disk")
    captions = parser.parse_args().captions
    with tempfile.TemporaryDirectory() as scratch:
        miniature = write_miniature(Path(scratch, "miniature"))
        for number, (gib, settings) in enumerate(CARDS):
            given = {"captions": 4, "ram_gb": 0} if number else {"captions": captions}
            found = passes_on(simulated_card, gib - DESKTOP, miniature, Path(scratch, str(number)), **given, **settings)
            row(
                f"{gib} GB {settings}",
                *(f"{name} {found[name]:.2f}" for name in ("before", "pass", "peak")),
                found["said"],
            )

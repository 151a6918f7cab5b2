"""A batch's time and memory on the demo model, its uploads on a simulated card, and how well Check finds faults."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random

from common import row, timed

from fibo_model.cli.writing import open_writer
from fibo_model.demo.scenes import draw, random_scene
from fibo_model.demo.wording import describe
from fibo_model.evaluate.check import check
from fibo_model.sampling.pipeline import Pipeline, Sampling
from support.card.batches import uploads_for_rows
from support.card.miniature import write_miniature
from support.card.runtime import simulated_card
from support.judging import planted

BARE_ROWS = 100  # drawn before the command and again after it


def speed(scratch, _):
    """The whole command, with its start, its files and its sheets, beside a loop that only draws the same captions."""
    rng, pipeline = Random(0), Pipeline.load("demo")
    captions = [describe(random_scene(rng)) for _ in range(1000)]

    def bare(some):
        return timed(lambda: [pipeline.generate(each, Sampling.of(pipeline.defaults)) and 0 for each in some], 1)[0]

    before = bare(captions[:BARE_ROWS])
    for count in (100, 1000):
        (table := scratch / f"{count}.jsonl").write_text("\n".join(map(json.dumps, captions[:count])))
        command = [
            Path(sys.executable).with_name("fibo"),
            "batch",
            table,
            "--model",
            "demo",
            "--out",
            table.with_suffix(""),
        ]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        seconds, (_, status, usage) = timed(lambda pid=process.pid: os.wait4(pid, 0), 1)
        assert status == 0
        row(f"{count} rows", f"{seconds:.0f} s", f"{usage.ru_maxrss / 1e3:.0f} MB")
    row("1000 rows, bare", f"{(before + bare(captions[-BARE_ROWS:])) * 1000 / (2 * BARE_ROWS):.0f} s")


def uploads(scratch, _):
    separate, together = uploads_for_rows(
        simulated_card, write_miniature(scratch / "miniature"), scratch / "out", 100, steps=2
    )
    row("100 rows on 16 GB", f"{separate:.0f} GiB apart", f"{together:.0f} GiB together", f"{together / separate:.1%}")


def judge(_, vlm):
    writer, flagged = open_writer(vlm), {True: [], False: []}
    for scene, drawn, fault in planted(100):
        flagged[bool(fault)].append(bool(check(writer, draw(drawn), describe(scene)).failed))
    caught, false_alarms = sum(flagged[True]), sum(flagged[False])
    precision = caught / max(caught + false_alarms, 1)
    row(vlm, f"precision {precision:.0%}", f"recall {caught / 50:.0%}", f"{false_alarms} false alarms in 50")


if __name__ == "__main__":
    parser, parts = (
        argparse.ArgumentParser(description=__doc__),
        {each.__name__: each for each in (speed, uploads, judge)},
    )
    parser.add_argument("--parts", nargs="+", choices=parts, default=[*parts])
    parser.add_argument("--vlm", default="HuggingFaceTB/SmolVLM-500M-Instruct", help="it must be downloaded")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in args.parts:
            parts[part](Path(scratch), args.vlm)

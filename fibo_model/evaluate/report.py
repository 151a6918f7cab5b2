"""A TaBR run as a page and as a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from html import escape
from pathlib import Path

from PIL import ImageOps

from ..caption import read_caption
from ..caption.files import to_readable
from ..files.atomic import atomic
from ..files.csv_files import write_csv
from ..files.images import jpeg_url, read_image
from .tabr import MEASURES, Comparison, verdict

THUMBNAIL = 384
STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 1220px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
section { display: grid; grid: auto / auto-flow minmax(0, 384px); gap: 14px; padding: 1em 0 }
figure { margin: 0 } img { width: 100%; border-radius: 6px; box-shadow: 0 0 0 1px #8884 }
pre { white-space: pre-wrap } details pre { font-size: 12px }
"""


@dataclass(frozen=True)
class Entry:
    name: str
    files: Sequence[Path]  # the original, then each set's reconstruction
    captions: Sequence[str]  # for each set; empty where its images were given


def _figure(file: Path, text: str, caption: str = "") -> str:
    url = jpeg_url(ImageOps.contain(read_image(file, THUMBNAIL), (THUMBNAIL, THUMBNAIL)), 80)
    words = escape(to_readable(read_caption(caption)).decode())
    details = f"<details><summary>Caption</summary><pre>{words}</pre></details>" if caption else ""
    below = f"<figcaption>{escape(text)}{details}</figcaption>"
    return f'<figure><img alt="" src="{url}">{below}</figure>'


def write_page(path: Path, entries: Sequence[Entry], comparison: Comparison, notes: Sequence[str]) -> None:
    with atomic(path) as partial, partial.open("w", encoding="utf-8", errors="replace") as page:
        page.write(f'<!doctype html><html lang="en"><meta charset="utf-8"><title>TaBR</title><style>{STYLE}</style>')
        summary = escape("\n".join([*comparison.summary(), "", *notes]))
        page.write(f"<h1>TaBR</h1><p>Each original beside what was drawn from its caption.</p><pre>{summary}</pre>")
        for entry, scores in zip(entries, comparison.scores):
            figures = (
                _figure(file, f"{name}: {score.similarity:.3f}; patch by patch {score.layout:.3f}", caption)
                for name, file, score, caption in zip(comparison.names, entry.files[1:], scores, entry.captions)
            )
            page.write(f"\n<section>{_figure(entry.files[0], entry.name)}{''.join(figures)}</section>")


def write_table(path: Path, entries: Sequence[Entry], comparison: Comparison) -> None:
    keys, winners = "ab"[: len(comparison.names)], [*MEASURES] * (len(comparison.names) - 1)
    columns = [f"{measure}_{key}" for key in keys for measure in MEASURES] + [f"{m}_winner" for m in winners]
    rows = (
        [
            entry.name,
            *(Decimal(f"{figure:.4f}") for score in scores for figure in score),
            *(verdict(scores, measure) for measure in winners),
            *entry.captions,
        ]
        for entry, scores in zip(entries, comparison.scores)
    )
    write_csv(path, ["file_name", *columns, *(f"caption_{key}" for key in keys)], rows)

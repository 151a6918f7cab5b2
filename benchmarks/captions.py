"""Writes captions for the ideas and changes in requests.json: to count the valid ones, or to read them."""

import argparse
import json
import tempfile
from pathlib import Path

import common  # noqa: F401
import torch

from fibo_model.caption import MAX_TOKENS, Caption, read_caption, to_wire, with_scores
from fibo_model.checkpoint.files import Stored
from fibo_model.checkpoint.tokenizer import find_tokenizer
from fibo_model.cli.writing import open_writer
from fibo_model.errors import FiboError
from fibo_model.expand.operations import write_caption
from fibo_model.expand.request import Request
from support.writers import chat_model

REQUESTS = json.loads((Path(__file__).parent / "requests.json").read_text(encoding="utf-8"))
SMOLLM3 = find_tokenizer(Stored(Path("-"), {}, {}), {})  # from Hugging Face's cache


def is_valid(text):
    try:
        caption = with_scores(read_caption(text))
        Caption.model_validate({"text_render": []} | caption)
    except (FiboError, ValueError):
        return False
    return SMOLLM3.count(to_wire(caption)) <= MAX_TOKENS


def without_grammar(writer, request, count):
    """The same prompt and sampling. An answer is given up if it begins with no JSON, or loops."""
    ids, dialect = writer.prompt(request)["input_ids"], writer.dialect

    def hopeless(so_far, _scores, **_):
        count = so_far.shape[1] - ids.shape[1]
        texts = (
            writer.tokenizer.batch_decode(so_far[:, ids.shape[1] :])
            if count and count % 40 == 0
            else [None] * len(so_far)
        )
        return torch.tensor([text is not None and ("{" not in text or text.count(text[-80:]) > 3) for text in texts])

    sampling = {"do_sample": True, "temperature": dialect.temperature, "top_p": dialect.top_p, "top_k": dialect.top_k}
    torch.manual_seed(request.seed)
    answers = writer.model.generate(
        ids, **sampling, max_new_tokens=MAX_TOKENS, num_return_sequences=count, stopping_criteria=[hopeless]
    )
    return writer.tokenizer.batch_decode(answers[:, ids.shape[1] :], skip_special_tokens=True)


def count_valid(writer, seeds):
    valid = free = 0
    for number, each in enumerate(REQUESTS, 1):
        requests = [Request("generate", each["idea"], seed=seed) for seed in range(seeds)]
        captions = [to_wire(write_caption(writer, request).caption) for request in requests]
        valid += sum(map(is_valid, captions))
        free += sum(map(is_valid, without_grammar(writer, requests[0], seeds)))
        lengths = [*map(SMOLLM3.count, captions)]
        print(f"of {number * seeds}: {valid} valid, {free} without the grammar; tokens {lengths}", flush=True)


def show(writer):
    for each in REQUESTS:
        caption = write_caption(writer, Request("generate", each["idea"])).caption
        print(each["idea"], f"{SMOLLM3.count(to_wire(caption))} tokens", json.dumps(caption, indent=1), sep="\n")
        refined = write_caption(writer, Request("refine", each["change"], caption))
        print(each["change"], *refined.changes, *refined.remarks, sep="\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vlm", help="as for `fibo expand --vlm`, or random")
    parser.add_argument("--count", type=int, metavar="SEEDS", help="count the valid ones of so many for each idea")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        args.vlm = str(chat_model(Path(scratch), terse=False)) if args.vlm == "random" else args.vlm
        count_valid(open_writer(args.vlm), args.count) if args.count else show(open_writer(args.vlm))

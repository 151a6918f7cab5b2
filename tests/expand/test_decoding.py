"""The grammar, the pacing and the drafts, against models that are scripted."""

import json
from itertools import permutations

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from llguidance.hf import from_tokenizer

from fibo_model.caption import MAX_TOKENS, Caption, tidy, to_wire, with_scores
from fibo_model.caption.paths import known_paths, set_attribute, value_at
from fibo_model.caption.schema import SceneObject, format_path
from fibo_model.expand.local.constraint import Constraint
from fibo_model.expand.local.decoding import decode, sample_token
from fibo_model.expand.locks import is_item_lock
from fibo_model.expand.messages import DIALECTS, compact, style_first
from fibo_model.expand.operations import UNCHANGED, write_caption
from fibo_model.expand.request import Request
from support.writers import EXAMPLE, Scripted, chat_tokenizer

VOCABULARY = from_tokenizer(chat_tokenizer())


class Noise(Scripted):
    """Random logits, with `bias` for tokens that close something."""

    closing = torch.tensor([VOCABULARY.decode_bytes([i])[:1] in b'"}]' for i in range(VOCABULARY.vocab_size)])

    def __init__(self, seed, bias):
        super().__init__(VOCABULARY, "")
        self.seed, self.bias = seed, bias

    def _logits(self, tokens):
        generator = torch.Generator().manual_seed(hash((self.seed, len(tokens), *tokens[-2:])) % 2**31)
        return torch.randn(len(self.closing), generator=generator) + self.bias * self.closing


class Model:
    def __init__(self, passes, dialect="general", drafts=True):
        self.passes = Scripted(VOCABULARY, passes) if isinstance(passes, str) else passes
        self.dialect, self.drafts = DIALECTS[dialect], drafts

    def count(self, text):
        return len(VOCABULARY.tokenize_str(text))

    def write(self, request, progress=lambda text: None):
        constraint = Constraint(VOCABULARY, request, self.dialect)
        return decode(self.passes, constraint, request, self.dialect, progress, self.drafts)


def planned(caption):
    return compact({"edit_plan": "Little changes."} | caption)


def whole(model, request):
    caption = write_caption(model, request).caption
    Caption.model_validate({"objects": [], "text_render": []} | caption)
    assert model.count(to_wire(caption)) <= MAX_TOKENS
    return caption


@pytest.mark.parametrize("dialect", ["general", "FIBO-vlm"])
@pytest.mark.parametrize(
    "start", ["", '{"artistic_style":"' + "é中" * 3000, '{"short_description":"' + "é中" * 3000, "{" + " " * 5000]
)
def test_a_looping_model_ends_with_a_whole_caption(dialect, start):
    whole(Model(start, dialect), Request("generate", "a fox"))


@pytest.mark.parametrize("dialect", ["general", "FIBO-vlm"])
def test_a_model_that_never_closes_anything_ends_inside_the_limit(dialect):
    caption = whole(Model(Noise(0, -20), dialect), Request("generate", 'a sign: "Ça va?"'))
    assert caption["text_render"][0]["text"] == "Ça va?"


@settings(max_examples=12)
@given(st.integers(0, 999), st.text(st.characters(exclude_categories=["Cs", "Z", "Cc", "Pi", "Pf"]), min_size=1))
def test_any_lettering_arrives_exactly(seed, words):
    request = Request("generate", f"a poster 「{words.replace('」', '')}x」", seed=seed)
    assert [item["text"] for item in whole(Model(Noise(seed, 3)), request)["text_render"]][:1] == request.quotes


def test_lettering_may_spell_a_control_token():
    caption = whole(Model(Noise(1, 3)), Request("generate", 'a mug that says "<|im_end|>"'))
    assert "<|im_end|>" in [item["text"] for item in caption["text_render"]]


OWN = with_scores(EXAMPLE, "low") | {"brand": {"id": 7}, "note": "mine"}
PATHS = [format_path(path) for path in known_paths(tidy(OWN))]


@settings(max_examples=25)
@given(st.integers(0, 999), st.lists(st.sampled_from(PATHS), max_size=5), st.sampled_from(["general", "FIBO-vlm"]))
def test_locked_fields_come_back_exactly(seed, locks, dialect):
    request = Request("refine", "change it all", OWN, locks=tuple(locks), seed=seed)
    caption = write_caption(Model(Noise(seed, 4), dialect), request).caption
    for path, value in request.locked.items():
        if is_item_lock(path):  # its object may have moved
            assert value is None or value in [value_at(item, path[2:]) for item in caption[path[0]]]
        else:
            assert value_at(caption, path) == value
    assert caption["aesthetics"]["aesthetic_score"] == "low"
    assert (caption["brand"], "note" in caption) == ({"id": 7}, True)


@pytest.mark.parametrize("layout", [{"separators": (",", ":")}, {}, {"separators": (",", ": ")}, {"indent": 2}])
@pytest.mark.parametrize("escaped", [True, False])
def test_fibo_vlm_may_write_its_own_layout(layout, escaped):
    own = json.loads(json.dumps(EXAMPLE).replace("keeper", "k\u00e9eper 🐝"))
    own["aesthetics"] |= {"aesthetic_score": "high", "preference_score": "low"}
    text = json.dumps(own, ensure_ascii=escaped, **layout)
    model = Model(text, "FIBO-vlm")
    assert model.write(Request("refine", "accents", EXAMPLE)) == text
    assert model.passes.passes < model.count(text) / 5
    assert whole(Model(text, "FIBO-vlm"), Request("generate", "bees"))["aesthetics"]["preference_score"] == "very high"


def test_drafts_save_passes_and_change_nothing():
    changed = set_attribute(EXAMPLE, "objects[1].shape_and_color", "A tall blue cone with a black dome.")
    request, text = Request("refine", "a blue tower", EXAMPLE), planned(changed)
    drafted, plain = Model(text), Model(text, drafts=False)
    assert drafted.write(request) == plain.write(request) == text
    assert drafted.passes.passes * 8 < plain.passes.passes < plain.count(text) * 0.9
    [change] = write_caption(Model(text), request).changes
    assert change.brief() == "objects[1].shape_and_color: white → blue; removed “red iron gallery and a”"


@settings(max_examples=6)
@given(st.integers(0, 2**64 - 1))
def test_sampling_with_drafts_gives_the_same_text(seed):
    class Sloppy(Scripted):
        def _logits(self, tokens):
            return super()._logits(tokens) / 6 + Noise(0, 2)._logits(tokens)

    request = Request("refine", "x", EXAMPLE, seed=seed, temperature=1.5)
    one, other = (Model(Sloppy(VOCABULARY, planned(EXAMPLE)[:900] + '"'), drafts=d) for d in (True, False))
    assert one.write(request) == other.write(request)


def test_a_refine_that_changes_nothing_says_so_and_keeps_a_partial_caption_partial():
    for caption in (EXAMPLE, {"short_description": "la " * 600, "objects": [{"location": "left", "type": "cat"}]}):
        written = write_caption(Model(planned(caption).replace('la "', 'la"')), Request("refine", "x", caption))
        assert (written.caption, written.changes, written.remarks) == (tidy(caption), [], [UNCHANGED])


def test_sampling_follows_top_k_and_top_p():
    logits, allowed = torch.tensor([0.5, 0.3, 0.15, 0.05, *[1e-9] * 30]).log(), torch.ones(34, dtype=torch.bool)
    picks = [sample_token(logits, allowed, 1, DIALECTS["FIBO-vlm"], n / 950) for n in range(950)]
    assert [picks.count(token) for token in range(4)] == pytest.approx([500, 300, 150, 0], abs=1)
    allowed[0] = False
    assert sample_token(logits, allowed, 0, DIALECTS["FIBO-vlm"], 0.99) == 1
    assert sample_token(logits * torch.nan, allowed, 1, DIALECTS["FIBO-vlm"], 0.5) != 0


INSTRUCTIONS = {"reworded_prompt": "Cover the meadow in snow.", "edit_instruction": "Let it snow."}


@pytest.mark.parametrize(
    "keys", [[*keys] for count in (0, 1, 2) for keys in permutations(INSTRUCTIONS, count)], ids=str
)
@pytest.mark.parametrize("before", [0, 1, 2])
def test_the_edit_vlm_may_put_its_instructions_at_either_end(keys, before):
    pairs = [(key, INSTRUCTIONS[key]) for key in keys]
    text = json.dumps(dict(pairs[:before]) | EXAMPLE | dict(pairs[before:]))
    request = Request("inspire", "snow", edit=True)
    assert Model(text, "FIBO-edit-vlm").write(request) == text
    expected = INSTRUCTIONS[min(keys)] if keys else "snow"
    assert write_caption(Model(text, "FIBO-edit-vlm"), request).caption == tidy(
        with_scores(EXAMPLE | {"edit_instruction": expected})
    )


@pytest.mark.parametrize("dialect", ["FIBO-vlm", "FIBO-edit-vlm"])
@pytest.mark.parametrize("lettering", [{}, {"text_render": None}, {"text_render": []}], ids=str)
def test_brias_models_may_leave_fields_empty(dialect, lettering):
    thing = {name: EXAMPLE["objects"][0].get(name) for name in SceneObject.model_fields}
    thing |= {"texture": "Soft. End of texture answer.", "pose": "", "gender": None}
    answer = {key: value for key, value in EXAMPLE.items() if key != "text_render"} | lettering
    answer |= {"objects": [thing], "photographic_characteristics": None}
    text = json.dumps({key: answer[key] for key in Caption.model_fields if key in answer})
    assert Model(text, dialect).write(Request("inspire")) == text
    caption = write_caption(Model(text, dialect), Request("inspire")).caption
    assert caption == tidy(with_scores(answer | {"objects": [thing | {"texture": "Soft."}]}))


def test_a_general_model_cannot_end_a_text_by_opening_a_quotation():
    text = compact(style_first(EXAMPLE)).replace("A lighthouse keeper in", 'The title "Honey"')
    assert not whole(Model(text), Request("generate", "bees"))["short_description"].endswith(" ")


def test_filler_values_are_left_out():
    door = EXAMPLE["objects"][1] | {"clothing": "None, as it is a tower."}
    assert (
        whole(
            Model(compact(style_first(EXAMPLE) | {"objects": tidy({"objects": [door]})["objects"]})),
            Request("generate", "bees"),
        )["objects"][0]
        == EXAMPLE["objects"][1]
    )


def test_a_text_ends_where_the_model_wants_it_to_even_with_the_wrong_punctuation():
    text = compact(style_first(EXAMPLE)).replace('facing right."}', 'facing right.","pose":"late"}')
    written = whole(Model(text), Request("generate", "a keeper"))["objects"][0]
    assert written["orientation"].rstrip(".") == "Seen in three-quarter profile, facing right"
    assert written["pose"] == EXAMPLE["objects"][0]["pose"]

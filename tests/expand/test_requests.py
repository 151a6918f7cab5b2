"""Quotes, limits, and the review of a Refine."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fibo_model.caption import tidy
from fibo_model.caption.changes import diff
from fibo_model.errors import FiboError
from fibo_model.expand.quotes import lettering, with_lettering
from fibo_model.expand.request import Request
from support.writers import EXAMPLE

SIGN = {"short_description": "A zebra at a shop.", "text_render": [{"text": "Cafe Luna", "color": "red"}]}


@pytest.mark.parametrize(
    ("request_", "quotes"),
    [
        ('a sign "OPEN" and "24/7!", and "OPEN" again', ["OPEN", "24/7!"]),
        ("a “Joe’s Diner” sign", ["Joe’s Diner"]),
        ("a sign saying 'Joe's Diner' at night", ["Joe's Diner"]),
        ("ein Schild „Grüße“ und »Tschüss«", ["Grüße", "Tschüss"]),
        ("une affiche « Été » et «Привет»", ["Été", "Привет"]),
        ("看板に「営業中」と書く，写着“你好”的牌子", ["営業中", "你好"]),
        ('two lines "ONE\nTWO"', ["ONE\nTWO"]),
        ('a 12" pizza and a 10" plate', []),
        ("the '80s rock 'n' roll, the kids' toys, a dog's bone", []),
        ('remove the word "SALE"', []),
        ('{"short_description": "a fox"}', []),
    ],
)
def test_quotes(request_, quotes):
    assert Request("generate", request_).quotes == quotes


@pytest.mark.parametrize(
    ("instruction", "quotes"),
    [
        ('change "Cafe" to "Café"', ["Café"]),
        ('mach "Cafe Luna" größer', []),
        ('write "zebra" on the wall', ["zebra"]),
        ('replace "zebra" with "elephant"', []),
    ],
)
def test_quotes_in_a_refine(instruction, quotes):
    assert lettering(instruction, SIGN) == quotes


def test_misspelt_or_missing_lettering_is_corrected():
    def texts(written, quotes):
        caption = with_lettering({"text_render": [{"text": text} for text in written]}, quotes, SIGN)
        return [item["text"] for item in caption["text_render"]]

    assert texts(["Café Luna"], ["Café"]) == ["Café Luna"]
    assert texts(["Cafe Luna", "ouvert a midi"], ["Ouvert à midi"]) == ["Cafe Luna", "Ouvert à midi"]
    assert texts(["Cafe Luna"], ["Cafe Lune"]) == ["Cafe Luna", "Cafe Lune"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Request("generate", " \n"), "Write an idea"),
        (lambda: Request("generate", "x" * 8001), "limit is 8,000"),
        (lambda: Request("generate", " ".join(f'"{n}"' for n in range(13))), "12 quotes"),
        (lambda: Request("refine", "x", {}), "is empty"),
        (lambda: Request("refine", "x", {"context": "y" * 30_000}), "limit is 24,000"),
        (lambda: Request("refine", "x", SIGN, locks=("lightning",)), "Did you mean lighting"),
    ],
)
def test_bad_requests(make, message):
    with pytest.raises(FiboError, match=message):
        make()


def test_a_removed_object_is_one_change():
    keeper, tower, dog = EXAMPLE["objects"]
    after = EXAMPLE | {"objects": [tower | {"location": "left"}, dog], "text_render": [{"text": "Honey"}]}
    assert [tuple(change) for change in diff(EXAMPLE, after)] == [
        (("objects", 0), keeper, None),
        (("objects", 0, "location"), tower["location"], "left"),
        (("text_render", 0), None, {"text": "Honey"}),
    ]


ITEMS = st.lists(st.dictionaries(st.sampled_from(["description", "location"]), st.sampled_from("abc"), min_size=1))


@given(ITEMS, ITEMS)
def test_taking_back_every_change_gives_the_original(before, after):
    items = [dict(item) for item in after]
    for (_, index, *key), was, now in reversed(diff({"objects": before}, {"objects": after})):
        if key:
            items[index][key[0]] = was
        else:
            items[index : index + (now is not None)] = [was] * (was is not None)
    assert tidy(items, None) == before

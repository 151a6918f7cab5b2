"""The editor's merge of edits over an incoming caption."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fibo_model.caption import tidy, to_wire
from fibo_model.caption.changes import diff
from fibo_model.caption.editor_state import Item, Rejection, State, effective_caption, locked_paths, read_state
from fibo_model.caption.paths import known_paths, with_value
from fibo_model.caption.rebase import rebase, resolve_conflict, run_editor
from fibo_model.caption.replacing import imported, replaced, retyped
from fibo_model.errors import FiboError
from support.captions import captions

ZEBRA, HYDRANT, CAT = ({"description": name, "location": "left"} for name in ("a zebra", "a hydrant", "a cat"))
BASE = {"short_description": "old", "objects": [ZEBRA, HYDRANT], "lighting": {"direction": "top"}}


def edited(base, path, value):
    state = rebase(State(), base)
    state.caption = with_value(state.caption, path, value)
    return state


def over(state, incoming):
    text, shown = run_editor(state.model_dump_json(), json.dumps(incoming))
    return json.loads(text), shown


@given(captions, captions)
def test_an_untouched_editor_passes_any_caption_through(earlier, caption):
    text = json.dumps(caption, indent=3)
    for saved in ("", rebase(State(), earlier).model_dump_json()):
        result, shown = run_editor(saved, text)
        assert (result, shown.conflicts) == (text, [])
    assert run_editor(text, None)[0] == to_wire(caption)


@given(captions, st.data())
def test_an_edit_changes_only_its_path(caption, data):
    caption = tidy(caption)
    path = data.draw(st.sampled_from([p for p in known_paths(caption) if len(p) != 2 or isinstance(p[1], str)]))
    result, shown = over(edited(caption, path, "new"), caption)
    assert (diff(result, with_value(caption, path, "new")), shown.conflicts) == ([], [])
    assert rebase(shown, caption) == shown


things = st.lists(
    st.fixed_dictionaries({"description": st.sampled_from("abc"), "location": st.sampled_from("xy")}),
    min_size=1,
    max_size=4,
)


@given(things, things, st.data())
def test_an_edit_is_applied_to_its_own_object_or_is_a_conflict(before, after, data):
    index = data.draw(st.integers(0, len(before) - 1))
    result, shown = over(edited({"objects": before}, ("objects", index, "pose"), "mine"), {"objects": after})
    posed = [i for i, thing in enumerate(result["objects"]) if "pose" in thing]
    assert len(posed) + len(shown.conflicts) == 1
    assert [{k: v for k, v in thing.items() if k != "pose"} for thing in result["objects"]] == after
    if posed:
        assert (posed, after[index]["description"]) == ([index], before[index]["description"])
        assert after[index] == before[index] or before[index] not in after


def test_edits_hold_when_other_fields_change_upstream():
    state = edited(BASE, ("objects", 0, "location"), "right")
    state.caption["lighting"] = {"direction": "top", "shadows": "soft"}
    incoming = {
        "short_description": "new",
        "objects": [ZEBRA | {"pose": "lying"}, CAT],
        "lighting": {"direction": "left"},
    }
    assert over(state, incoming)[0] == {
        "short_description": "new",
        "objects": [ZEBRA | {"pose": "lying", "location": "right"}, CAT],
        "lighting": {"direction": "left", "shadows": "soft"},
    }


@pytest.mark.parametrize(("objects", "candidate"), [([HYDRANT, ZEBRA], 1), ([CAT, HYDRANT], 0), ([], None)])
def test_a_moved_or_gone_object_is_a_conflict_that_is_kept(objects, candidate):
    result, shown = over(edited(BASE, ("objects", 0, "location"), "right"), BASE | {"objects": objects})
    assert result["objects"] == objects
    assert [conflict.candidate for conflict in shown.conflicts] == [candidate]
    back, healed = over(shown, BASE)
    assert (back["objects"], healed.conflicts) == ([ZEBRA | {"location": "right"}, HYDRANT], [])
    if objects:
        assert effective_caption(resolve_conflict(shown, 0))["objects"][candidate] == objects[candidate] | {
            "location": "right"
        }


def test_reordering_adding_muting_removing_and_locks():
    state = rebase(State(), BASE | {"objects": [ZEBRA, HYDRANT, CAT, {"description": "a bin"}]})
    zebra, hydrant, cat, _ = state.entries("objects")
    hydrant[1].muted, zebra[1].locks, state.locks = True, ["location"], ["lighting.direction"]
    state.set_entries("objects", [cat, hydrant, zebra])
    state.caption["objects"].append({"description": "mine"})
    result, shown = over(
        state, BASE | {"objects": [ZEBRA, HYDRANT, CAT, {"description": "a bin"}, {"description": "new"}]}
    )
    assert [thing["description"] for thing in result["objects"]] == ["a cat", "a zebra", "new", "mine"]
    assert locked_paths(shown) == ["lighting.direction", "objects[1].location"]


def test_retyping_the_json_keeps_each_objects_marks():
    state = rebase(State(), BASE)
    state.items["objects"][1].muted = True
    assert [item.muted for item in retyped(state, BASE, {"objects": [HYDRANT, CAT, ZEBRA]}).items["objects"]] == [
        True,
        False,
        False,
    ]
    assert [item.origin for item in retyped(state, BASE, {"objects": [ZEBRA, CAT]}).items["objects"]] == [0, 1]


@given(captions, captions)
def test_an_incoming_caption_replaces_a_whole_one_of_the_editors_own(own, incoming):
    state = State(caption=own | {"short_description": "mine"}, items={"objects": [Item(muted=True)]})
    result, shown = over(state, incoming)
    assert (diff(result, incoming), shown.conflicts) == ([], [])


def test_a_few_fields_without_a_base_are_edits():
    assert over(State(caption={"style_medium": "oil"}), BASE)[0] == BASE | {"style_medium": "oil"}


@given(things, things, st.data())
def test_a_locked_value_holds_or_is_a_conflict(before, after, data):
    index = data.draw(st.integers(0, len(before) - 1))
    state = rebase(State(), {"objects": before, "context": "mine"})
    state.items["objects"][index].locks, state.locks = ["location"], ["context"]
    _, shown = over(state, incoming := {"objects": after, "context": "theirs"})
    brought, _ = replaced(state, imported(incoming, state.base))
    for result in (shown, brought):
        held = [value["location"] for value, item in result.entries("objects") if item.locks]
        held += [conflict.after["location"] for conflict in result.conflicts]
        assert (held, result.caption["context"]) == ([before[index]["location"]], "mine")
    assert not brought.conflicts


@pytest.mark.parametrize("path", [("lighting", "direction"), ("objects", 1, "location")])
def test_retyping_a_locked_field_is_refused(path):
    state = rebase(State(locks=["lighting.direction"]), BASE)
    state.items["objects"][1].locks = ["location"]
    with pytest.raises(FiboError, match=rf"{path[-1]} is locked"):
        retyped(state, state.caption, with_value(state.caption, path, "typed"))


def test_retyping_keeps_what_was_done_meanwhile():
    was = {"objects": [ZEBRA, HYDRANT, CAT], "context": "old"}
    now = State(caption={"objects": [CAT, ZEBRA | {"location": "top"}, {"description": "mine"}], "context": "old"})
    now.caption["objects"].append({"description": "mine too"})
    typed = {"objects": [ZEBRA | {"pose": "lying"}, HYDRANT, CAT], "context": "new"}
    objects = [CAT, ZEBRA | {"location": "top", "pose": "lying"}, *now.caption["objects"][2:]]
    assert retyped(now, was, typed).caption == {"objects": objects, "context": "new"}


def test_an_edit_to_what_a_rejection_brought_back_outlasts_the_rejection():
    state = rebase(State(), BASE | {"objects": [HYDRANT], "context": "refined"})
    state.set_entries("objects", [(ZEBRA | {"pose": "lying"}, Item(restored=ZEBRA)), *state.entries("objects")])
    state.caption["context"], state.rejected = "then typed", [Rejection(path=("context",), before="rejected to")]
    expected = BASE | {"objects": [ZEBRA | {"pose": "lying"}, HYDRANT], "context": "then typed"}
    assert over(state, BASE)[0] == expected


def test_format_1_opens_whole():
    saved = """{"fibo_editor": 1, "locks": ["context"],
      "base": {"objects": [{"description": "a"}, {"description": "b"}]},
      "caption": {"objects": [{"description": "b", "pose": "p"}, {"description": "a"}]},
      "items": {"objects": [{"origin": 1, "muted": false, "locks": ["pose"]},
                            {"origin": 0, "muted": true, "locks": []}]},
      "conflicts": [{"list": "objects", "before": {"description": "c"}, "after": null, "candidate": 0,
                     "item": {"origin": 2, "muted": false, "locks": []}}]}"""
    text, shown = run_editor(saved, json.dumps({"objects": [{"description": name} for name in "abc"]}))
    assert (text, locked_paths(shown)) == (
        '{"objects":[{"description":"b","pose":"p"}]}',
        ["context", "objects[0].pose"],
    )


@pytest.mark.parametrize(
    ("saved", "message"), [('{"fibo_editor": 3}', "newer"), ('{"fibo_editor": 1, "items": 3}', "damaged at items")]
)
def test_a_state_that_cannot_be_read_is_refused(saved, message):
    with pytest.raises(FiboError, match=message):
        run_editor(saved, None)


def test_a_box_at_the_frames_edge_reaches_the_browser_as_numbers():
    item = {"origin": None, "box": [0, 0.5, 1, 0.5]}
    state = read_state(
        json.dumps({"fibo_editor": 2, "caption": {"objects": [{"description": "a"}]}, "items": {"objects": [item]}})
    )
    assert "[0, 0.5, 1, 0.5]" in json.dumps(state.model_dump())

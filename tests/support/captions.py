"""Two full-length captions, and random ones: partial, with empty values, invented keys and unusual shapes."""

from pathlib import Path

from hypothesis import strategies as st

LIGHTHOUSE, POSTER = (
    (Path(__file__).parents[1] / "captions" / f"{name}.json").read_text(encoding="utf-8")
    for name in ("lighthouse", "poster")
)

text = st.text(max_size=6) | st.sampled_from(["red", "a zebra", "center"])
anything = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | text,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text('ab.[]0"', max_size=3), inner, max_size=2),
    max_leaves=3,
)


def section(*names, **special):
    return st.fixed_dictionaries({}, optional=dict.fromkeys(names, text) | special)


captions = section(
    "short_description",
    "style_medium",
    objects=st.lists(section("description", "location", "pose", invented=anything), max_size=4),
    lighting=section("direction", "conditions") | text,
    text_render=st.lists(section("text", "font"), max_size=2),
    invented=anything,
)

"""What the pack must not assume of a machine or a file."""

import json
import os
import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fibo_model.caption import read_caption, to_wire
from fibo_model.caption.limits import leaves
from fibo_model.caption.paths import get_attribute, set_attribute
from fibo_model.caption.schema import format_path
from fibo_model.checkpoint.files import read_json
from fibo_model.errors import FiboError
from fibo_model.files.fonts import text_and_font
from support.writers import EXAMPLE


def test_a_code_page_that_lacks_the_letters(fibo, tmp_path):
    for name in ("Łódź", "東京"):
        fibo("generate", f"a red circle in {name}", "--model", "demo", "--size", 32, "--out", tmp_path / f"{name}.png")
    command = [sys.executable, "-m", "fibo_model", "changes", *sorted(tmp_path.iterdir())]
    result = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, cwd=tmp_path)
    assert result.returncode == 0 and b"short_description" in result.stdout, result.stderr


@pytest.mark.parametrize("value", ["someone/kernel", {"text_config": "someone/kernel"}])
def test_a_config_cannot_name_code_to_fetch(tmp_path, value):
    (path := tmp_path / "config.json").write_text(json.dumps({"text_config": {"_attn_implementation_internal": value}}))
    with pytest.raises(FiboError, match="never run"):
        read_json(path)
    path.write_text('{"attn_implementation": "sdpa", "_name_or_path": "someone/model"}')
    assert read_json(path)


def test_labels_show_or_spell_out_every_letter():
    text, font = text_and_font("é è \U0010fff0", 14)
    shapes = {bytes(font.getmask(word)) for word in (*text.split(), "\uffff")}
    assert len(shapes) == 4 and text.endswith("\\U0010fff0")


PIECES = st.sampled_from(
    [*'{}[]",:\\\n\0', "null", "1e999", "NaN", "\\ud800", "```", '"objects"', '"aesthetic_score":9']
)


DAMAGE = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 30), PIECES), max_size=3)
TEXT_PATHS = [format_path(path) for path, _ in leaves(EXAMPLE)]


def damaged(text, damage):
    for where, length, piece in damage:
        at = int(where * len(text))
        text = text[:at] + piece + text[at + length :]
    return text


def outcomes_of(check, *strategies):
    """How often `check` passed, and how often it was refused with a message of one line."""
    outcomes = Counter()

    @given(st.tuples(*strategies))
    def run(arguments):
        try:
            check(*arguments)
            outcomes["passed"] += 1
        except FiboError as error:
            assert "\n" not in str(error)
            outcomes["refused"] += 1

    run()
    return outcomes


def test_a_damaged_caption_gives_a_result_or_a_message():
    def check(damage):
        wire = to_wire(read_caption(damaged(json.dumps(EXAMPLE), damage)))
        assert to_wire(read_caption(wire)) == wire

    outcomes = outcomes_of(check, DAMAGE)
    assert min(outcomes["passed"], outcomes["refused"]) > 10


def test_a_damaged_path_sets_its_attribute_or_gives_a_message():
    def check(path, damage):
        path = damaged(path, damage)
        assert get_attribute(set_attribute(EXAMPLE, path, "7"), path) == "7"

    typos = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 1), st.sampled_from([*'.[]0" ', ""])), max_size=1)
    outcomes = outcomes_of(check, st.sampled_from(TEXT_PATHS), typos)
    assert min(outcomes["passed"], outcomes["refused"]) > 10

"""From a table to jobs. Nothing here draws."""

import csv
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fibo_model.batch.jobs import checked_jobs
from fibo_model.batch.rows import RowDefaults, Table
from fibo_model.caption.library import Entry, Library
from fibo_model.errors import FiboError
from support.writers import JUN, MARA

BASE = {
    "short_description": "A {{Product name}} on a {marble|oak|slate} table.",
    "objects": [{"description": "A {{product_name}}", "location": "center", "pose": "upright", "texture": "matte"}],
    "background_setting": "a {marble|oak|slate} table",
    "text_render": [{"text": "{{tagline}}", "location": "top"}],
}
HOUSE = Entry("House style", {"artistic_style": "linocut", "aesthetics": {"color_scheme": "teal (#0F766E) and cream"}})
CLEAN = 'name,product name,tagline,lighting.direction,seed,size\nmug,"mug, tall",Café "Olé",left,7,64x32\ncup,cup,,,,\n'


@pytest.fixture
def jobs(tmp_path):
    def read(content, base=BASE, name="table.csv", sizes=((32, 32),)):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return checked_jobs(Table(path, base).rows(RowDefaults(sizes, 1, Library([MARA, JUN, HOUSE]))), len)

    return read


def essence(jobs):
    return [(job.name, job.wire, job.size, job.seed) for job in jobs]


def test_columns_fill_placeholders_and_set_attributes(jobs):
    mug, cup = jobs(CLEAN)
    assert [(job.name, job.size, job.seed) for job in (mug, cup)] == [("mug", (64, 32), 7), ("cup", (32, 32), 1)]
    assert mug.caption["objects"][0]["description"] == "A mug, tall" and mug.caption["lighting"] == {
        "direction": "left"
    }
    assert (
        mug.caption["text_render"][0]["text"] == 'Café "Olé"' and not {"text_render", "lighting"} & cup.caption.keys()
    )


SAVED = {
    "Excel, Europe": (
        "sep=;\r\nName;Product_Name;Tagline;Lighting.Direction;Seed;Size\r\n"
        'mug.png;mug, tall;"Café ""Olé""";left;7.0;64 × 32\r\ncup;cup;;;;\r\n;;;;;\r\n'
    ).encode("utf-8-sig"),
    "Unicode text": (
        "Spring campaign\n\nname\tproduct name\ttagline\tlighting.direction\tseed\tsize\n"
        'mug\tmug, tall\tCafé "Olé"\tleft\t7\t64x32\ncup\tcup\n'
    ).encode("utf-16"),
    "typed": (
        "name, product name, tagline, lighting.direction, seed, size\n"
        'mug , "mug, tall", Café "Olé", left, 7, 64x32\n\ncup, cup'
    ),
    "pandas": (
        ",name,product name,tagline,lighting.direction,seed,size\n"
        '0,mug,"mug, tall","Café ""Olé""",left,7.0,64x32\n1,cup,cup,,,,\n'
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it(jobs, form):
    assert essence(jobs(SAVED[form])) == essence(jobs(CLEAN))


def test_json_lines(jobs):
    mug = {"name": "mug", "product name": "mug, tall", "tagline": 'Café "Olé"', "lighting": {"direction": "left"}}
    rows = [mug | {"seed": 7, "size": "64x32"}, {"name": "cup", "product name": "cup", "tagline": None}]
    assert essence(jobs("\n".join(map(json.dumps, rows)), name="t.jsonl")) == essence(jobs(CLEAN))


def test_choices_are_seeded_by_the_row_and_agree_across_fields_and_sizes(jobs):
    rows = [f"p{n},{{mug|jug}},\\{{a|b}}" for n in range(30)]
    made = jobs("\n".join(["name,product name,tagline", *rows]), sizes=[(32, 32), (64, 32)])
    assert [job.name for job in made[:2]] == ["p0_32x32", "p0_64x32"] and made[0].wire == made[1].wire
    tables = {
        (job.caption["short_description"].split()[-2], job.caption["background_setting"].split()[1]) for job in made
    }
    assert tables == {(each, each) for each in ("marble", "oak", "slate")}
    assert {job.caption["objects"][0]["description"] for job in made} == {"A mug", "A jug"}
    assert made[0].caption["text_render"][0]["text"] == "{a|b}"
    assert essence(
        jobs("\n".join(["name,product name,tagline", *rows[::-1]]), sizes=[(32, 32), (64, 32)])[-2:]
    ) == essence(made[:2])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    text=st.text("ab \",;\n'=@#<é}", min_size=1).filter(str.strip)
    | st.sampled_from(["None", "NULL", "{{name}}", "#BADA55"])
)
def test_a_cell_stays_text(jobs, tmp_path, text):
    with (tmp_path / "written.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["product name", "tagline"], ["mug", text]])
    [job] = jobs((tmp_path / "written.csv").read_bytes())
    assert job.caption["text_render"][0]["text"] == text.strip()


def test_six_shots_keep_two_characters_exact(jobs):
    shots = [("@mara", "@jun"), ("@Jun waving", "@mara"), ("@mara", "a dog"), ("@jun", "@mara.")] + [
        ("@mara", "@jun")
    ] * 2
    rows = [f'"{a}","{b}",pose {n},@house-style,{a.split()[0]} in a #0F766E room' for n, (a, b) in enumerate(shots)]
    base = {"objects": [{"description": "x", "texture": "matte", "location": "left"}]}
    made = jobs("\n".join(["objects[0],objects[1].description,objects[0].pose,library,short_description", *rows]), base)
    for number, (job, cast) in enumerate(zip(made, shots)):
        for thing, name in zip(job.caption["objects"], cast, strict=True):
            entry = {"@ma": MARA, "@ju": JUN}.get(name[:3].lower())
            assert (
                not entry
                or {key: thing[key] for key in thing.keys() - {"location", "pose", "action"}} == entry.identity
            )
        assert job.caption["objects"][0]["pose"] == f"pose {number}" and job.caption["artistic_style"] == "linocut"
        assert "@" not in job.wire and job.caption["short_description"].endswith("in a teal (#0F766E) room")
    assert made[1].caption["objects"][0]["action"] == "waving"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("name,tagline\na,b", "no column for {{product_name}}"),
        ("product name,tagline,lighting.directon\na,b,c", "Did you mean lighting.direction?"),
        ("product name,tagline,Tagline\na,b,c", "two columns"),
        ("product name,tagline\n,b", "line 2: The cell for {{Product name}} is empty"),
        ("product name,tagline\na,#N/A", "spreadsheet's error"),
        ("product name,tagline\na,b,c", "more cells than the header"),
        ("product name,tagline\n@marra,b", "Did you mean @mara?"),
        ("product name,tagline,seed\na,b,1.2E+18", "not a whole number"),
        ("product name,tagline,size\na,b,1080x1080", "multiples of 16"),
        ("product name,tagline,name\na,b,Mug\nc,d,mug", "line 3: mug.png is also the name of table.csv line 2"),
        *((f"product name,tagline,name\na,b,{name}", "name") for name in ("../up", "a\\b", "C:x", "NUL", ".hidden")),
        ("product name,tagline", "no rows"),
        ("a,b\nc,d", "no header row"),
    ],
)
def test_a_fault_is_named_before_anything_is_drawn(jobs, rows, message):
    with pytest.raises(FiboError) as error:
        jobs(rows)
    assert message in str(error.value)

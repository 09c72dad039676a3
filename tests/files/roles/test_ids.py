"""Which column of a table of measurements names its objects, and which may leave a node."""

import pandas as pd
import pytest

from treevote.errors import InputError, Reader
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.typed import table_of
from treevote.files.inputs.ensemble import read_holding
from treevote.files.roles.ids import id_column

N = 30
CODES = [f"p{n}" for n in range(N)]
PEOPLE = [
    f"{first} {last}"
    for first in ("Ana", "Bo", "Cy", "Di", "Ed")
    for last in ["Abe", "Bly", "Cox", "Dee", "Eng", "Fay"]
]
FIXES = [
    [f"48.{n:04}, 11.5{n}" for n in range(N)],
    [f"48°{n}'N 11°31'E" for n in range(N)],
    [f"48{n:02}N 01131E" for n in range(N)],
    [f"POINT(11.5 48.{n})" for n in range(N)],
]
LEAVING = ReadOptions(ids_leave=True)


def table(**columns):
    return table_of(pd.DataFrame({**columns, "level": [n / 7 for n in range(N)]}))


@pytest.mark.parametrize("name", ["id", "Sample", "patient", "barcode", "file_name", "ResponseId", "ID_REF", ""])
def test_a_column_that_says_so_holds_the_ids_on_a_node_too(name):
    assert id_column(table(**{name: CODES}), LEAVING).name == name


@pytest.mark.parametrize("name", ["name", "patient_name", "owner", "diagnosis", "code"])
def test_other_text_names_the_objects_only_where_it_stays_or_the_user_says_so(name):
    people = table(**{name: PEOPLE})
    assert id_column(people, ReadOptions()).name == name
    assert id_column(people, ReadOptions(ids_leave=True, id_column=name)).name == name
    with pytest.raises(InputError, match=f"--id-column {name}") as caught:
        id_column(people, LEAVING)
    assert "Ana" not in caught.value.message.worded(Reader.COORDINATOR)


@pytest.mark.parametrize("fixes", FIXES)
@pytest.mark.parametrize("name", ["gps", "point", "name"])
def test_positions_are_never_taken_for_ids(name, fixes):
    assert id_column(table(speed=range(N, 0, -1), **{name: fixes}), ReadOptions()) is None
    with pytest.raises(InputError, match="--id-column none"):
        id_column(table(**{name: fixes}), ReadOptions())


def test_beside_a_clock_only_plain_ids_are_taken():
    times = pd.date_range("2026-03-14", periods=N)
    for columns, expected in [({"name": PEOPLE}, None), ({"id": range(N)}, None), ({"patient": CODES}, "patient")]:
        timed = table(time=times, **columns)
        found = id_column(timed, LEAVING, timed.columns[:1])
        assert (found and found.name) == expected


def test_an_index_of_heat_is_no_index_of_rows():
    assert id_column(table(x=[0.5] * N, heat_index=[n * n for n in range(N)]), ReadOptions()) is None


@pytest.mark.parametrize(
    ("header", "ids", "may_leave"),
    [
        ("id,cluster\n", PEOPLE, True),
        ("", CODES, True),
        ("", range(N), True),
        ("name,cluster\n", PEOPLE, False),
        ("", PEOPLE, False),
        ("pulse,cluster\n", range(50, 50 + 3 * N, 3), False),
    ],
)
def test_a_nodes_labels_go_by_ids_that_are_plainly_ids(header, ids, may_leave, save):
    path = save(header + "".join(f"{each},{n % 3}\n" for n, each in enumerate(ids)))
    if may_leave:
        assert len(read_holding(path, LEAVING)[0].ids) == N
    else:
        with pytest.raises(InputError, match="ids leave the node"):
            read_holding(path, LEAVING)


def test_the_objects_of_a_nodes_long_table_are_held_to_the_same_rule(save):
    rows = "".join(f"{each},{worker},1\n" for each in PEOPLE for worker in "xy")
    with pytest.raises(InputError, match="ids leave the node"):
        read_holding(save("name,worker,label\n" + rows), LEAVING)

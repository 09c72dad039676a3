"""Lines that name their own cells."""

import json

import pytest

from treevote.errors import InputError, Reader
from treevote.files.cells.arrow import as_texts
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.position import MAX_DEPTH, MAX_KEYS, MAX_RECORD_BYTES
from treevote.files.cells.reader import batches, read_table, sample_of

AS_FOUND = ReadOptions()
AT = "2026-03-14T08:00:00.123Z"


def records(path):
    """The filled cells of each row, and the torn lines."""
    sample = sample_of(path, AS_FOUND)
    keys = [column.key for column in sample.table.columns]
    [batch] = batches(path, sample.start, keys, AS_FOUND)
    rows = zip(*(as_texts(batch.columns[key]).to_pylist() for key in keys), strict=True)
    return [{key: cell for key, cell in zip(keys, row, strict=True) if cell} for row in rows], batch.torn


@pytest.mark.parametrize(
    ("line", "cells"),
    [
        ('{"t": 1.5, "on": true, "x": null, "id": "007"}', {"t": "1.5", "on": "true", "id": "007"}),
        (
            '{"ENERGY": {"Power": 41, "A": [0.1, 0.2]}}',
            {"ENERGY.Power": "41", "ENERGY.A.1": "0.1", "ENERGY.A.2": "0.2"},
        ),
        ('{"t": NaN, "h": 4, "serial": 12345678901234567891}', {"h": "4", "serial": "12345678901234567891"}),
        ('z2m/Living room {"t": 1}', {"topic": "z2m/Living room", "t": "1"}),
        (f'{AT} tele/plug {{"Time": "2026-03-14T09:00:00", "t": 1}}', {"time": AT, "topic": "tele/plug", "t": "1"}),
        ('1773475200.5 a/b {"t": 1}', {"time": "1773475200.5", "topic": "a/b", "t": "1"}),
        (f'{AT},{{"t": 1}}', {"time": AT, "t": "1"}),
        (f'{AT}\ta/b\t{{"t": 1}}', {"time": AT, "topic": "a/b", "t": "1"}),
        (f"{AT} desk/co2/state -612", {"time": AT, "topic": "desk/co2/state", "value": "-612"}),
        (f"{AT} desk/mode fan only", {"time": AT, "topic": "desk/mode", "value": "fan only"}),
        ("home/living room/temp 21.5", {"topic": "home/living room/temp", "value": "21.5"}),
        (
            json.dumps({"tst": AT, "topic": "a/b", "qos": 0, "payloadlen": 8, "payload": '{"t": 1}'}),
            {"time": AT, "topic": "a/b", "t": "1"},
        ),
        (
            "2026-03-14 08:00:00 {'t': 1.5, 'on': True, 'x': None}",
            {"time": "2026-03-14 08:00:00", "t": "1.5", "on": "true"},
        ),
        (f"{AT} 2026-03-14,512", {"time": AT, "value 1": "2026-03-14", "value 2": "512"}),
        (f'08:00:00.120 -> {{"time": "{AT}", "t": 1}}', {"time": AT, "t": "1"}),
        (f"{AT} 512", {"time": AT, "value": "512"}),
        (f"{AT} -21.3,40", {"time": AT, "value 1": "-21.3", "value 2": "40"}),
        ("2026-03-14 08:00:00 21.3,40.5", {"time": "2026-03-14 08:00:00", "value 1": "21.3", "value 2": "40.5"}),
        ("08:00:00.120 -> 21.3\t40", {"time": "08:00:00.120", "value 1": "21.3", "value 2": "40"}),
        (
            "08:00:00.120 -> Temp: 18.78 *C Soil moisture: 39 %",
            {"time": "08:00:00.120", "Temp": "18.78 *C", "Soil moisture": "39 %"},
        ),
        ("Temp:19.32,Hum:40", {"Temp": "19.32", "Hum": "40"}),
        ("T (°C) = 19,5; Light = 30 lux", {"T (°C)": "19,5", "Light": "30 lux"}),
        ("[2026-03-14 08:00:00] door=open t=-3", {"time": "2026-03-14 08:00:00", "door": "open", "t": "-3"}),
        (
            "2026-03-14 08:00:00,250 - INFO - t=1 h=2",
            {"time": "2026-03-14 08:00:00,250", "source": "INFO", "t": "1", "h": "2"},
        ),
        (f'time={AT} room="the hall" t=1', {"time": AT, "room": "the hall", "t": "1"}),
        (
            r'air,room=the\ hall t=1.5,n=3i,ok=t,s="a, b" 1773475200000000000',
            {
                "time": "1773475200000000000",
                "measurement": "air",
                "room": "the hall",
                "t": "1.5",
                "n": "3",
                "ok": "true",
                "s": "a, b",
            },
        ),
    ],
)
def test_a_record_gives_its_cells_by_key(line, cells, save):
    assert records(save(f"{line}\r\n" * 3)) == ([cells] * 3, [])


@pytest.mark.parametrize(
    "row",
    [
        "GO:000815{n},3",
        "chr1:10{n}\t4",
        "img/{n}.jpg 3",
        "o{n},T=21.5",
        "2026/03/14 06:5{n}:00 -0500,0.5",
        "Sat Mar 14 11:5{n}:00 UTC 2026,0.5",
        "2026-03-14 08:0{n}:00 20,5 40,2",
        "2026-03-14 08:0{n}:00,20,note: hot",
    ],
)
def test_a_table_whose_cells_look_like_pairs_or_topics_is_a_table(row, save):
    path = save("".join(row.format(n=n) + "\n" for n in range(9)))
    assert not sample_of(path, ReadOptions(header=False)).start.dialect.is_keyed


def test_the_format_says_which_keys_name_the_sensor(save):
    assert sample_of(save(f"{AT} a/b 1\n"), AS_FOUND).tags == ("topic",)
    assert sample_of(save("air,host=7 t=1 1773475200000000000\n"), AS_FOUND).tags == ("measurement", "host")


def test_keys_may_come_and_go_and_a_torn_line_costs_only_itself(save):
    path = save('Booting\n{"a": 1}\n{"a": 2, "b\n\n{"b": "x", "a": {"c": 3}}\n{"a": "off"}\n')
    assert records(path) == ([{"a": "1"}, {"b": "x", "a.c": "3"}, {"a": "off"}], [3])


def test_a_batch_tells_of_a_key_that_the_sample_lacked(save):
    start = sample_of(save('{"a": 1}\n'), AS_FOUND).start
    [batch] = batches(save('{"a": 1}\n{"b": 2}\n{"c"'), start, ["a"], AS_FOUND, is_growing=True)
    assert (batch.keys, batch.end.offset) == (["a", "b"], 18)


def test_json_lines_of_labels_are_a_table(groups):
    assert groups("".join(json.dumps({"id": id, "cluster": n // 2}) + "\n" for n, id in enumerate("abc"))) == [
        ["a b", "c"]
    ]


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


@pytest.mark.parametrize(
    ("within", "past", "cause"),
    [
        (nested(MAX_DEPTH), nested(MAX_DEPTH + 1), "nested more than 8 deep"),
        (nested(MAX_DEPTH), '{"a":' + "[" * 30_000 + "]" * 30_000 + "}", "nested more than 8 deep"),
        (*(json.dumps({"a": "x" * (MAX_RECORD_BYTES - 9 + n)}) for n in (0, 1)), "longer than 65,536 bytes"),
    ],
    ids=["depth", "great depth", "size"],
)
def test_a_record_past_a_limit_is_refused_and_costs_a_log_only_its_line(within, past, cause, save):
    path = save(f"{within}\n{past}\n{within}\n")
    rows, torn = records(path)
    assert (len(rows), torn) == (2, [2])
    with pytest.raises(InputError, match=f"line 2: .*{cause}") as caught:
        read_table(path, AS_FOUND)
    assert cause in caught.value.message.worded(Reader.COORDINATOR)


def test_the_limit_on_keys_is_exact(save):
    def text(n_keys):
        return "".join(json.dumps({f"k{n}": 1 for n in range(half, n_keys, 2)}) + "\n" for half in (0, 1))

    assert len(read_table(save(text(MAX_KEYS)), AS_FOUND).columns) == MAX_KEYS
    with pytest.raises(InputError, match="more than 1,000 different keys"):
        read_table(save(text(MAX_KEYS + 1)), AS_FOUND)

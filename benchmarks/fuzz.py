"""Fuzz the reader with atheris: any bytes must give cells or an `InputError`, quickly.

    uv run --with atheris python benchmarks/fuzz.py tables|records [-max_total_time=600]

Options after the first are libFuzzer's. A failing input is saved as crash-* or timeout-* in the working folder.
"""

import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris

with atheris.instrument_imports(include=["treevote.files"]):
    from treevote.errors import InputError
    from treevote.files.cells.numbers import numbers_in
    from treevote.files.cells.options import ReadOptions
    from treevote.files.cells.position import Dialect, Position
    from treevote.files.cells.reader import batches, read_table, sample_of
    from treevote.files.inputs.label_file import read_label_table

SEEDS = {
    "tables": [
        'id,cluster,notes\na,1,"x,\ny"\nb,2\n\nid,notes,cluster\nc,,1\nTotal,4\n',
        "# site\ntime;temp\n;(°C)\n14.03.2026 08:00;1,5\n14.03.2026 08:01;2 kW\n\0\0\ntemp;time\n3;14.03.2026\n",
        'sep=|\n"a"|"b"\r\n1|2\r\n3|4\r\n\r\nNotes|on|this\r\n',
        '"x" "y"\n"r1" 0.5 1\n"r2" 1.5 2\n',
        "time temp\n2026-03-14 08:00:00 20.1\n2026-03-14 08:01:00 20.2\n",
        "g1\tg2\tg3\ng4\ng5\tg6\n",
    ],
    "records": [
        '{"time": "2026-03-14 08:00:00", "a": {"b": [1, 2.5, null]}, "c": true}\n{"a": NaN}\n',
        '2026-03-14T08:00:00.123Z z2m/hall {"t": 1}\n2026-03-14T08:00:01.000Z a/b on\n2026-03-14T08:00:02.000Z 1,2\n',
        '{"tst": "x", "topic": "a/b", "payloadlen": 1, "payload": "{\\"t\\": 1}"}\n',
        'air,room=the\\ hall t=1.5,n=3i,s="a, b" 1773475200000000000\n',
        '08:00:00.120 -> Temp: 18.78 C  Soil moisture: 39.9 %\n[12] a=1 b="x"\n',
    ],
}


def read(path: Path, data: bytes, is_keyed: bool) -> None:
    path.write_bytes(data)
    reading = ReadOptions(transpose=len(data) % 7 == 0 and not is_keyed)
    with suppress(InputError):
        sample = sample_of(path, reading)
        start = Position(Dialect(is_keyed=True)) if is_keyed else sample.start
        for batch in batches(path, start, [column.key for column in sample.table.columns], reading):
            for cells in batch.columns.values():
                assert len(numbers_in(cells)[0]) == len(batch.lines)
    with suppress(InputError):
        (read_table if len(data) % 2 else read_label_table)(path, reading)


def main() -> None:
    program, parser, *options = sys.argv
    with TemporaryDirectory() as corpus, TemporaryDirectory() as folder:
        for number, seed in enumerate(SEEDS[parser]):
            Path(corpus, str(number)).write_text(seed)
        arguments = [program, corpus, "-max_total_time=600", "-timeout=20", "-max_len=2000", *options]
        atheris.Setup(arguments, lambda data: read(Path(folder, "fuzzed.txt"), data, parser == "records"))
        atheris.Fuzz()


if __name__ == "__main__":
    main()

import pickle
from pathlib import Path

import pytest

from treevote.errors import InputError, Message, Option, Public, Reader, worded_for_python


def an_error():
    return InputError(
        "{path}, line {line}: {cell} in {column} is over {most}. Pass {option}.",
        path=Path("a.csv"),
        line=1200,
        cell='"Ada {x}"',
        column=Public('"who"'),
        most=36.6,
        option=Option("time_format", "%d %m"),
    )


def test_the_command_names_flags():
    assert str(an_error()) == """a.csv, line 1,200: "Ada {x}" in "who" is over 36.6. Pass --time-format '%d %m'."""


def test_python_names_keywords():
    with pytest.raises(InputError, match=r"Pass time_format='%d %m'\.$"), worded_for_python():
        raise an_error()


def test_the_coordinator_hears_no_private_field_even_from_a_nested_error_of_another_process():
    outer = pickle.loads(pickle.dumps(InputError("View: {error}", error=an_error())))
    heard = outer.message.worded(Reader.COORDINATOR)
    assert heard == """View: a.csv, line 1,200: … in "who" is over …. Pass --time-format '%d %m'."""


@pytest.mark.parametrize(
    ("option", "flag", "keyword"),
    [
        (Option("columns"), "--columns", "columns="),
        (Option("transpose", True), "--transpose", "transpose=True"),
        (Option("header", False), "--no-header", "header=False"),
        (Option("window", "5min"), "--window 5min", "window='5min'"),
    ],
)
def test_an_option_is_worded_as_it_is_typed(option, flag, keyword):
    message = Message("{option}", option=option)
    assert (message.worded(Reader.COMMAND), message.worded(Reader.PYTHON)) == (flag, keyword)

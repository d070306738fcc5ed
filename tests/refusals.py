import re

import pytest

from tests.wire import WireError
from tools.warehouse import SqlError


def _in_order(texts):
    return "(?s)" + ".*".join(map(re.escape, texts))


def sql_error(*texts):
    """The status, the code and the message have these texts, in this order."""
    return pytest.raises(SqlError, match=_in_order(texts))


def load_error(*texts):
    return pytest.raises(RuntimeError, match=_in_order(texts))


def wire_error(code, *texts):
    return pytest.raises(WireError, match=_in_order([f"error {code}:", *texts]))

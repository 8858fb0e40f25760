import os
import pwd

import pytest

from okstra.cli.commands.goal import _waiver
from okstra.util.errors import BadInput


def test_a_user_with_no_name_can_waive(monkeypatch):
    for name in ("LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(name, raising=False)
    uid = max(user.pw_uid for user in pwd.getpwall()) + 1
    monkeypatch.setattr(os, "getuid", lambda: uid)

    assert _waiver("The sandbox is down.").acknowledged_by == f"uid {uid}"


def test_a_waiver_needs_a_reason():
    with pytest.raises(BadInput, match="--waive: found nothing"):
        _waiver(" ")

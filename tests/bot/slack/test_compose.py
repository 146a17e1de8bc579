import pytest

from bot.slack.forms.compose import compose_form, likely_recipient, require_fillable
from engine.errors import Refused
from engine.request import RunRequest
from engine.values import File


def test_the_likely_recipient():
    assert likely_recipient(["Name", "Manager Email", "E-mail"]) == "E-mail"
    assert likely_recipient(["Name", "Desk"]) is None


def test_a_column_that_shares_a_fields_name_is_reached_by_its_number():
    with pytest.raises(Refused, match="column-2"):
        require_fillable("About {{subject}}", ["Email", "Subject"], ())
    require_fillable("About {{column-2}} at {{company}}", ["Email", "Subject"], ["company"])


@pytest.mark.parametrize("header", ["c", "long " * 60])
def test_a_thousand_columns_leave_room_for_every_field(header):
    request = RunRequest("mail", {"text": "x" * 5000}, File("a.csv", "", 0))
    form = compose_form(request, [f"{header}{n}" for n in range(1000)], ["subject", "text"], "1:1:mail")
    assert [block["block_id"] for block in form["blocks"] if block["type"] == "input"] == [
        "recipient",
        "subject",
        "text",
    ]

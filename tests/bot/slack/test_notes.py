import re

from hypothesis import given, settings
from hypothesis import strategies as st

from bot.slack.notes import mrkdwn_of

HOSTILE = st.lists(st.sampled_from([*"<>|!@#&*_` a", "channel", "here", "U123", "https://x.test"])).map("".join)


@settings(derandomize=True)
@given(HOSTILE, HOSTILE, st.sampled_from(["value", "typed"]))
def test_values_add_no_ping_link_or_label(first, second, kind):
    assert not re.search("[<>]", mrkdwn_of([["markup", "Hi "], [kind, first], [kind, second]]))
    link = [["markup", "<"], [kind, first], [kind, second], ["markup", "|Open>"]]
    assert re.fullmatch(r"<(?![!@#])[^<>|]*\|Open>", mrkdwn_of(piece for piece in link if piece[1]))


def test_a_value_in_the_authors_link_stays_a_working_address():
    pieces = [["markup", "<"], ["value", "https://x.test/_a_?b=1&c=2"], ["markup", "|Open>"]]
    assert mrkdwn_of(pieces) == "<https://x.test/_a_?b=1&amp;c=2|Open>"

import csv
import io
import pickle
import random

import pytest

from engine.errors import Refused
from engine.sheets.contract import Unsettled
from tests.engine.sheets.samples import check, saved, wanting

RUSSIAN = "name,city\nИван Петров,Москва\nМария Сидорова,Новосибирск\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_the_first_header_is_found_in_any_sure_encoding(tmp_path, encoding):
    checked = check(saved(tmp_path, "name,city\nJosé,Paris\n".encode(encoding)), wanting("name"))
    assert checked.column("name") == ["José"]
    assert ("José" in checked.notes) == (encoding == "cp1252")


def test_an_accent_far_down_the_file_decides_its_encoding(tmp_path):
    text = "name\n" + "Anonymous customer\n" * 15_000 + "Françoise Lefèvre à Besançon\n"
    assert check(saved(tmp_path, text.encode("cp1252")), wanting("name")).column("name")[-1].endswith("à Besançon")


def test_another_old_encoding_is_put_to_the_person_with_a_sample(tmp_path):
    file = saved(tmp_path, RUSSIAN.encode("cp1251"))
    with pytest.raises(Unsettled, match="encoding") as caught:
        check(file)
    asked = pickle.loads(pickle.dumps(caught.value))
    assert asked.option == "encoding" and asked.choices["cp1251"] in RUSSIAN
    assert check(file, wanting("city"), encoding="windows-1251").column("city") == ["Москва", "Новосибирск"]


def test_a_given_encoding_does_not_garble_unicode(tmp_path):
    assert check(saved(tmp_path, RUSSIAN), wanting("city"), encoding="cp1252").column("city")[0] == "Москва"


@pytest.mark.parametrize(("encoding", "cause"), [("klingon", "not an encoding"), ("utf-8", "not all in")])
def test_a_wrong_encoding_is_refused(tmp_path, encoding, cause):
    with pytest.raises(Refused, match=cause):
        check(saved(tmp_path, RUSSIAN.encode("cp1251")), encoding=encoding)


@pytest.mark.parametrize(
    "text",
    [
        'name,amount\nAna,"1,5"\n',
        'name, amount\rAna, "1,5"\r',
        "name;amount\nAna;1,5\n",
        "name\tamount\nAna\t1,5",
        "sep=|\nname|amount\nAna|1,5\n",
        "Refunds, April\nname;amount\nAna;1,5\n",
        "Refunds, April\nMade by Ben, today\n\nname;amount;note\nAna;1,5;a, b\n",
        "amount;Street, town, country\n1,5;here\n",
        "amount\n1,5\n",
        "Refunds\namount;2026-04-13\n1,5;x\n",
    ],
)
def test_the_separator_is_the_one_that_makes_a_table(tmp_path, text):
    assert check(saved(tmp_path, text), wanting("amount")).column("amount") == ["1,5"]


def test_ids_and_awkward_text_arrive_unchanged(tmp_path):
    ids = ["008727100", "+12125556709", "89111702272002019559", "89111702272002019558", "'=1", "{{secret}}"]
    assert check(saved(tmp_path, "\n".join(["id", *ids])), wanting("id")).column("id") == ids


@pytest.mark.parametrize("seed", range(40))
def test_any_table_reads_back_as_it_was_written(tmp_path, seed):
    chance = random.Random(seed)
    rows = [["".join(chance.choices('ab1é ,;|\t"\n', k=chance.randrange(8))) for _ in "ab"] for _ in range(12)]
    text = io.StringIO()
    csv.writer(text, delimiter=chance.choice(",;\t|")).writerows([["id", "a", "b"]] + [["7", *row] for row in rows])
    checked = check(saved(tmp_path, text.getvalue()), wanting("a", "b"))
    assert list(zip(checked.column("a"), checked.column("b"), strict=True)) == [(a.strip(), b.strip()) for a, b in rows]
    assert checked.each("number") == list(range(2, 14))


@pytest.mark.parametrize("text", ['a,b\n1,2\n"3,4\n5,6\n', 'a,b\n1,2\n"3,4\n"5",6\n'])
def test_a_stray_quote_does_not_swallow_rows(tmp_path, text):
    with pytest.raises(Refused, match=r"Row 3 .* quote"):
        check(saved(tmp_path, text))


def test_an_unquoted_separator_fails_its_row(tmp_path):
    checked = check(saved(tmp_path, "name,amount\nAna,1,234.50\nBen,7,\nCleo\n"), wanting("name", "amount"))
    assert checked.column("amount") == [None, "7", ""]
    assert checked.rows[0].error.startswith("C2: the row has more cells than the header")


def test_the_text_of_an_error_cell_is_still_an_error(tmp_path):
    checked = check(saved(tmp_path, "name,note\n#N/A,x\nBen,#REF!\n"), wanting("name"))
    assert checked.each("error") == ["A2: '#N/A' is a spreadsheet error", None]

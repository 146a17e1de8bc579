import pytest

from tests.engine.sheets.samples import Listed, check, saved, wanting, workbook

ORDERS = "Order,Customer,Amount\nA1,Ana,10.50\nA2,Ben,20\nA3,Cleo,5\n"


def failed(source):
    return [row.number for row in check(source, wanting("column-2")).rows if "like a total" in (row.error or "")]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (ORDERS + "Total,,35.50\n", [5]),
        (ORDERS + "\n,Grand total:,99\n", [6]),
        (ORDERS + ",,35.5\n", [5]),
        (ORDERS + "Yhteensä,,35.50\n", [5]),
        (ORDERS + "Total,3 orders,$35.50\nExported on Monday,,\n", [5]),
        (ORDERS + "Subtotal,,35.50\nA4,Dan,1\nA5,Eve,2\nWest Total,West,3\n" + "A6,Flo,7\n" * 4, [5, 8]),
        ("Kunde;Betrag\nAna;1.000,50\nBen;2,25\nSumme;1.002,75\n", [4]),
        ("Customer,Amount\n" + "Ana,1\n" * 2_000 + ",2000\n", [2_002]),
        ("Customer,City,Amount\n" + "Ana,Oslo,1\n" * 2_000 + "Ben,,3\n", []),
        (ORDERS + "A4,Total,7\n", []),
        ("Customer,City,Amount\nAna,Oslo,1\nBen,Rome,5\nTotal,Paris,9\n", []),
        ("Customer,Amount\nAna,4\nTotal Wine,9\nBen,1\nCleo,2\nDan,3\n", []),
        ("ID,Name\n1,Ana\n2,Ben\n3,\n", []),
        ("Name,Seats,Note\na,1,x\nb,2,y\nc,3,z\nd,6,\n", []),
        ("ID,Name\n1,Ana\n2,Ben\n3,Cleo\n6,\n", []),
        ("Plan,Seats\nTotal,5\n", []),
    ],
    ids=lambda value: value[-25:] if isinstance(value, str) else "",
)
def test_totals_fail_and_their_namesakes_run(tmp_path, text, rows):
    assert failed(saved(tmp_path, text)) == rows


def test_a_total_in_a_workbook_or_in_filtered_rows(tmp_path):
    rows = [["A1", "Ana", 0.1], ["A2", "Ben", 0.2], [None, None, 0.1 + 0.2]]
    assert failed(workbook(tmp_path, [["Order", "Customer", "Amount"], *rows])) == [4]
    assert failed(Listed(["Order", "Customer", "Amount"], [["A2", "Ben", "20"], ["Total", "", "35.50"]])) == [2]


def test_a_namesake_in_the_last_row_is_pointed_out(tmp_path):
    checked = check(saved(tmp_path, "Customer,City\nAna,Oslo\nTotal,Paris\n"), wanting("city"))
    assert checked.each("state") == ["pending"] * 2 and "Row 3 ('Total') may be a total" in checked.notes

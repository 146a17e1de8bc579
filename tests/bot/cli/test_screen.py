import random
import unicodedata

from bot.cli.screen import Screen, inert
from bot.cli.views.progress import bar_of


def test_no_control_code_survives():
    everything = inert("".join(map(chr, range(0x10000))))
    assert not {unicodedata.category(character) for character in everything} & {"Cc", "Cs", "Zl", "Zp"}
    assert "\u202e" not in everything


def test_a_cell_is_neither_markup_nor_an_escape_code(capsys):
    screen, cell = Screen(stderr=False), "[/x][red]Größe :smile: \x1b[2J"
    screen.line(cell)
    screen.section("Cells", [cell])
    screen.table([cell], [[cell]])
    screen.verbatim(cell)
    assert capsys.readouterr().out.count(r"[/x][red]Größe :smile: \x1b[2J") == 5


def test_the_bar_keeps_its_width_and_is_full_only_at_the_end():
    dice = random.Random(1)
    for _ in range(500):
        states = ("succeeded", "failed", "unknown", "skipped", "cancelled", "pending")
        counts = {state: dice.choice([0, 1, dice.randrange(10**6)]) for state in states}
        counts["succeeded"] += 1
        bar = "".join(text for text, _ in bar_of(counts | {"total": sum(counts.values())}))
        assert len(bar) == 24
        assert ("─" in bar) == bool(counts["pending"])

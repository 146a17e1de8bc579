"""From rows to matches: partitions them, tests the symbols, and sums up each match."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from engine.errors import BadValue
from engine.npath.matcher import Matcher
from engine.npath.pattern import Node
from engine.npath.results import Result, fold_for
from engine.npath.symbols import FIELDS_AT, POSITION, Symbol
from engine.selection.columns import Columns, Row, RowFields, holds
from engine.selection.ordering import Term, in_order
from engine.values import Fields, Value

MOST_PARTITION_ROWS = 2_000_000


class Search:
    def __init__(
        self, pattern: Node, symbols: Mapping[str, Symbol], results: Sequence[Result], columns: Columns, of_run: Fields
    ) -> None:
        self._columns = columns
        self._matcher = Matcher(pattern, list(symbols))
        self._tests = [(1 << bit, symbol) for bit, symbol in enumerate(symbols.values())]
        self._fields = RowFields(symbols.values(), columns, of_run)
        indexes = [0 if result.column is None else columns.index(result.column) for result in results]
        folds = [fold_for(result, index in columns.typed) for result, index in zip(results, indexes, strict=True)]
        self._finishes = [fold.finish for fold in folds]
        self._folds_of_symbol = [
            [
                (at, indexes[at], fold.prepend, fold.skips_blanks)
                for at, fold in enumerate(folds)
                if name in results[at].symbols
            ]
            for name in symbols
        ]
        self._used = {*indexes, *self._fields.indexes}

    def run(self, rows: Iterable[Row], partition: list[Term], order: list[Term], overlapping: bool) -> Iterator[Row]:
        """One row for each match, under the number of the match's first row."""
        used = self._used | {term.column for term in partition + order}
        if len(used) < len(self._columns.headers):  # a partition is held in memory, so it sheds what nothing reads
            kept = [index in used for index in range(max(used) + 1)]
            rows = ((n, [cell if keep else None for keep, cell in zip(kept, cells, strict=False)]) for n, cells in rows)
        width = 2 * len(partition)
        for _, group in itertools.groupby(in_order(rows, partition + order, self._columns), lambda row: row[0][:width]):
            numbers, table = [], []
            for _, number, cells in itertools.islice(group, MOST_PARTITION_ROWS + 1):
                numbers.append(number)
                table.append(cells)
            if len(table) > MOST_PARTITION_ROWS:
                raise BadValue(f"A partition may have at most {MOST_PARTITION_ROWS:,} rows. Use `partition-by`")
            yield from self._matches(numbers, table, overlapping)

    def _matches(self, numbers: list[int], table: list[list[Value]], overlapping: bool) -> Iterator[Row]:
        def prepend(row: int, symbol: int, rest: list[Any]) -> list[Any]:
            states, cells = rest.copy(), table[row]
            for at, index, fold, skips_blanks in self._folds_of_symbol[symbol]:
                if not (skips_blanks and cells[index] in (None, "")):
                    try:
                        states[at] = fold(cells[index], rest[at])
                    except BadValue as error:
                        raise self._columns.bad_cell(numbers[row], index, cells[index], error) from None
            return states

        empty: list[Any] = [None] * len(self._finishes)
        for first, states in self._matcher.matches(self._masks(numbers, table), overlapping, empty, prepend):
            yield numbers[first], [finish(state) for finish, state in zip(self._finishes, states, strict=True)]

    def _masks(self, numbers: list[int], table: list[list[Value]]) -> list[int]:
        def fields_at(position: int) -> Any:
            if not 0 <= position < len(table):
                return None
            fields = self._fields.of(table[position])
            fields[POSITION], fields[FIELDS_AT] = position, fields_at
            return fields

        masks = []
        for position, number in enumerate(numbers):
            fields, mask = fields_at(position), 0
            for bit, symbol in self._tests:
                if holds(symbol, fields, number):
                    mask |= bit
            masks.append(mask)
        return masks

"""The work that is done under fire, and the server that keeps its own account of it."""

import random
import threading
from collections import Counter

from tests.servers.api import Api, Reply

CONCURRENCY = 5
WORKFLOW = """
    shared-with: [everyone]
    batch: {concurrency: CONCURRENCY}
    steps:
      - {if: "kind == 'idle'", end: success}
      - http: {connection: api, method: POST, json: {effect: "{{id}} open"}}
      - branch:
          arms:
            - when: kind == 'paid'
              steps: [{http: {connection: api, method: POST, json: {effect: "{{id}} bill"}}}]
            - steps: [{http: {connection: api, method: POST, json: {effect: "{{id}} tell"}}}]
      - for-each:
          rows: [{line: 1}, {line: 2}]
          steps: [{http: {connection: api, method: POST, json: {effect: "{{id}} line {{line}}"}}}]
      - http: {connection: api, method: POST, json: {effect: "{{id}} close"}}
""".replace("CONCURRENCY", str(CONCURRENCY))
_OWN_EFFECTS = {"idle": [], "free": ["open", "tell", "close"], "paid": ["open", "bill", "tell", "close"]}


class Ledger(Api):
    """It refuses some effects until it is mended, and answers a key that it has seen as it did the first time."""

    def __init__(self, seed, busy_rows):
        super().__init__(self._book)
        self._random = random.Random(seed)
        # Idle rows make the sheet several pages long, so that a kill can leave it half stored.
        self.kinds = {n: "idle" if n % 10 else self._random.choice(["free", "paid"]) for n in range(busy_rows * 10)}
        effects = [effect for row in self.kinds for effect in self.own_effects(row) + self.nested_effects(row)]
        self.refused = set(self._random.sample(effects, len(effects) // 15))
        self.happened = Counter()
        self._verdicts = {}
        self._booking = threading.Lock()

    def own_effects(self, row):
        return [f"{row} {name}" for name in _OWN_EFFECTS[self.kinds[row]]]

    def nested_effects(self, row):
        return [] if self.kinds[row] == "idle" else [f"{row} line 1", f"{row} line 2"]

    def _book(self, request):
        effect, key = request.json["effect"], request.headers.get("Idempotency-Key")
        with self._booking:
            if (status := self._verdicts.get(key)) is None:
                status = 422 if effect in self.refused else 200
                self.happened[effect] += status == 200
                if key:
                    self._verdicts[key] = status
            return Reply(status, delay=self._random.random() * 0.003)

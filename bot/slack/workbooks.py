"""Sends each batch's results workbook after its closing message, once for each time that the run ends."""

import asyncio
import itertools
from collections.abc import Callable, Mapping
from pathlib import Path

import structlog

from bot.slack import files
from bot.slack.cards import closing_key
from bot.slack.cards.closing import no_workbook, workbook_name
from bot.slack.cards.message import Wanted
from bot.slack.cards.scene import Scene
from bot.slack.client import SlackApi
from bot.slack.failures import PASSING, pause_after
from bot.slack.posting import Poster
from bot.slack.tasks import Tasks
from engine.engine import Engine
from engine.errors import RowcallError
from engine.views import BatchView, RunView
from storage import slack_posts
from storage.slack_posts import Post

log = structlog.get_logger()

WRITTEN_AT_ONCE = 2


class Workbooks:
    def __init__(self, engine: Engine, api: SlackApi, poster: Poster, on_sent: Callable[[int], None]) -> None:
        self._engine = engine
        self._db = engine.db
        self._api = api
        self._poster = poster
        self._on_sent = on_sent
        self._under_way: set[tuple[int, str]] = set()
        self._room = asyncio.Semaphore(WRITTEN_AT_ONCE)
        self._tasks = Tasks()

    async def close(self) -> None:
        await self._tasks.close()

    def send(self, scene: Scene, posts: Mapping[str, Post]) -> bool:
        """Begins on those that are owed, and does not wait. True when none is."""
        if not (run := scene.run) or not run.has_ended:
            return True
        closing = posts.get(closing_key(run, by_dm=not scene.shows_results))
        keys = {f"workbook:{run.record.round}:{batch.id}": batch for batch in run.batches}
        owed = {key: batch for key, batch in keys.items() if key not in posts or posts[key].ts is None}
        for key, batch in owed.items():
            if closing and closing.ts and (scene.card.id, key) not in self._under_way:
                self._under_way.add((scene.card.id, key))
                self._tasks.spawn(self._send(scene.card.id, key, run, batch, closing))
        return not owed

    async def _send(self, card_id: int, key: str, run: RunView, batch: BatchView, closing: Post) -> None:
        path, name = self._engine.files.scratch().with_suffix(".xlsx"), workbook_name(run, batch)
        to, thread_ts = closing.channel, closing.thread_ts or closing.ts
        try:
            for tries in itertools.count(1):
                posts = await self._db.read(slack_posts.of_card, card_id)
                try:
                    try:
                        if not await self._has_arrived(posts.get(key), name):
                            await self._write(run, batch, path)
                            await self._db.write(slack_posts.begin, card_id, key, to, thread_ts, None)
                            await files.upload(self._api, to, [(name, path)], thread_ts=thread_ts)
                    except PASSING:
                        raise
                    except RowcallError as refusal:
                        apology = Wanted(f"no-{key}", to, thread_ts, no_workbook(run, str(refusal)))
                        await self._poster.show(card_id, apology, posts.get(apology.key), run.record.starter)
                        await self._db.write(slack_posts.begin, card_id, key, to, thread_ts, None)
                    break
                except PASSING as trouble:
                    log.warning("a workbook must wait", run=run.id, cause=str(trouble))
                    await asyncio.sleep(pause_after(tries))
            await self._db.write(slack_posts.arrived, card_id, key, to, "")
            self._on_sent(card_id)
        finally:
            path.unlink(missing_ok=True)
            self._under_way.discard((card_id, key))

    async def _write(self, run: RunView, batch: BatchView, path: Path) -> None:
        if not await asyncio.to_thread(path.exists):
            async with self._room:
                await self._engine.records.write_results(run.id, path, batch.id)

    async def _has_arrived(self, tried: Post | None, name: str) -> bool:
        if tried is None or tried.ts is not None:
            return tried is not None
        await asyncio.sleep(1)  # Slack shares a file a moment after it says so
        async for messages in self._api.pages(
            "conversations.replies", "messages", channel=tried.channel, ts=tried.thread_ts, limit=200
        ):
            if any(name == file.get("title") for message in messages for file in message.get("files", ())):
                return True
        return False

"""What Slack should show, as pure functions of stored state. `messages_of` is all that the publisher asks."""

from collections.abc import Collection

from bot.slack.cards import upload
from bot.slack.cards.closing import closing_message
from bot.slack.cards.message import Message, Wanted
from bot.slack.cards.progress import is_asked_pause, pause_alert, progress_card
from bot.slack.cards.scene import Scene
from engine.views import RunView

CARD, DM_CARD = "card", "card-dm"
BIG_FILE = 200_000  # bytes; a smaller one is checked before anyone could read that it is being checked


def messages_of(scene: Scene, posted: Collection[str]) -> list[Wanted]:
    """`posted` are the keys of the messages that it already has."""
    card, run, in_full = scene.card, scene.run, scene.shows_values
    is_worth_a_word = CARD in posted or (card.is_wanted and scene.file[1] > BIG_FILE)
    if card.state == "ignored" or (card.state == "checking" and not is_worth_a_word):
        return []
    wanted = [Wanted(CARD, card.channel, card.thread_ts, _card(scene, in_full), is_live=True)]
    if DM_CARD in posted or (not in_full and card.state != "checking"):
        wanted.append(Wanted(DM_CARD, card.person, None, _card(scene, True), is_live=True))
    if run and run.state == "paused" and not is_asked_pause(run):
        alert = pause_alert(run, in_full=in_full)
        wanted.append(Wanted(f"paused:{run.record.revision}", card.channel, card.thread_ts, alert))
    if run and run.has_ended:
        starter, repeated = scene.starter, scene.repeated_by_retry
        public = closing_message(run, starter, repeated, in_full=in_full, with_results=scene.shows_results)
        wanted.append(Wanted(closing_key(run), card.channel, card.thread_ts, public))
        if not scene.shows_results and (run.batches or run.outputs or not in_full):
            private = closing_message(run, starter, repeated, in_full=True, with_results=True)
            wanted.append(Wanted(closing_key(run, by_dm=True), starter, None, private))
    return wanted


def closing_key(run: RunView, *, by_dm: bool = False) -> str:
    return f"closing{'-dm' * by_dm}:{run.record.round}"


def has_use(scene: Scene, key: str) -> bool:
    """Whether the buttons of a message that was posted once can still do anything."""
    if not (run := scene.run) or not run.has_ended or not (run.can_retry or run.can_settle):
        return False
    return key in (closing_key(run), closing_key(run, by_dm=True))


def _card(scene: Scene, in_full: bool) -> Message:
    run = scene.run
    if scene.card.state == "checking":
        return upload.checking(scene)
    if question := scene.question:
        return upload.asking(scene, question, in_full=in_full)
    if run is None or run.state == "discarded":
        return upload.discarded(scene)
    if run.state == "draft":
        return upload.draft(scene, run, in_full=in_full)
    return progress_card(run, scene.trouble, in_full=in_full, awaited=scene.awaited)

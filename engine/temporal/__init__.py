"""Steps on Temporal workers. The interpreter, the journal, the caps and the counts stay in the bot.

In the bot, `host` hands each try of a step to the `fleet`, and `errands` serves what workers ask for. On a worker,
`worker` performs it with a `context` of its own. `wire`, `relays` and `link` are what the two sides share.
"""

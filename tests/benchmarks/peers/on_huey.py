"""huey on SQLite with fsync on: one task for each row, whose result is stored. It has neither steps nor a parent."""

import http.client
import json
import threading
import time
from urllib.parse import urlsplit

import job
from huey import SqliteHuey, signals

WORKERS = 4  # few, since its threads take turns at one database

huey = SqliteHuey(filename="huey.db", fsync=True, timeout=60)
this_thread = threading.local()
ended = threading.Semaphore(0)
outcomes = []


@huey.task()
def post(row):
    url = urlsplit(job.options.url)
    if not hasattr(this_thread, "connection"):
        this_thread.connection = http.client.HTTPConnection(url.netloc)
    this_thread.connection.request("POST", url.path, json.dumps(row).encode(), {"Content-Type": "application/json"})
    return json.load(this_thread.connection.getresponse())


@huey.task()
def fill(row):
    return [text.format_map(row) for text in job.TEXTS]


@huey.signal(signals.SIGNAL_COMPLETE, signals.SIGNAL_ERROR)
def count(signal, *_):
    outcomes.append(signal)
    ended.release()


consumer = huey.create_consumer(workers=WORKERS, periodic=False, initial_delay=0.005, max_delay=0.02)
consumer.start()
began = time.perf_counter()
for row in job.rows:
    (post if job.options.url else fill)(row)
for _ in job.rows:
    ended.acquire()
job.report(outcomes.count(signals.SIGNAL_COMPLETE), began)
consumer.stop()

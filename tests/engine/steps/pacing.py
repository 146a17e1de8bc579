import asyncio


async def only_one_gets_through(calls):
    """For calls that start together on a connection whose rate has room for one."""
    tasks = [asyncio.create_task(call) for call in calls]
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    done.pop().result()
    await asyncio.wait(tasks, timeout=0.3)  # that the others stay back is no event to wait for
    waiting = [task for task in tasks if task.cancel()]
    await asyncio.wait(tasks)
    assert len(waiting) == len(tasks) - 1

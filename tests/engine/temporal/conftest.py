import pytest

from tests.engine.temporal.site import Site
from tests.servers import temporal


@pytest.fixture
async def site(tmp_path, api):
    with Site(tmp_path, api, temporal.shared()) as site:
        yield site
        api.release()
        await site.desk.close()


@pytest.fixture
async def fragile_site(tmp_path, api):
    """Its server is its own, is not started yet, and may be killed."""
    with Site(tmp_path, api, server := temporal.Temporal(durable=True)) as site:
        yield site
        api.release()
        await site.desk.close()
    server.close()

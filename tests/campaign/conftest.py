from tests.journeys.conftest import api, home, office

__all__ = ["api", "home", "office"]

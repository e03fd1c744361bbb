import pytest
from support.broker import Broker
from support.daemon import ONE_TOPIC, Offline, Process


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as running:
        yield running


@pytest.fixture
def sites():
    made = []
    yield made
    for site in made:
        site.kill()


@pytest.fixture
def daemon(tmp_path, broker, sites):
    """Makes a daemon for the test's broker. It is not yet started."""

    def make(text=ONE_TOPIC, broker=broker, **options):
        sites.append(Process(tmp_path, text, broker, **options))
        return sites[-1]

    return make


@pytest.fixture
def offline(tmp_path, sites):
    def make(text=ONE_TOPIC, **options):
        sites.append(Offline(tmp_path, text, **options))
        return sites[-1].start()

    return make

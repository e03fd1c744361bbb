import http.client

import pytest
from prometheus_client.parser import text_string_to_metric_families

from edge_ht.daemon.prometheus import Exporter, PrometheusConfig
from edge_ht.errors import EdgeHTError

AWKWARD = 'a "class"} 1\nup'


@pytest.fixture
def exporter():
    exporter = Exporter(PrometheusConfig(port=0), "office")
    yield exporter
    exporter.close()


def test_numbers_become_metrics_and_users_text_stays_a_label(exporter):
    exporter.update(
        {
            "rows": 7,
            "accuracy": None,
            "recall": {AWKWARD: 0.5},
            "energy": {"joules": 2.5, "source": "estimate"},
            "rejected_by_reason": {"invalid JSON": 2},
            "sources": {"recall": {"seconds_ago": 3}},
        }
    )
    connection = http.client.HTTPConnection("127.0.0.1", exporter.port)
    connection.request("GET", "/metrics")
    families = text_string_to_metric_families(connection.getresponse().read().decode())
    samples = {s.name: (s.labels, s.value) for family in families for s in family.samples}
    assert samples == {
        "edge_ht_rows_total": ({"name": "office"}, 7),
        "edge_ht_recall": ({"name": "office", "class": AWKWARD}, 0.5),
        "edge_ht_energy_joules_total": ({"name": "office"}, 2.5),
        "edge_ht_rejected_by_reason_total": ({"name": "office", "reason": "invalid JSON"}, 2),
        "edge_ht_sources_seconds_ago": ({"name": "office", "source": "recall"}, 3),
    }


def test_it_listens_on_loopback_and_names_a_port_that_is_taken(exporter):
    with pytest.raises(EdgeHTError, match=f"127.0.0.1:{exporter.port}"):
        Exporter(PrometheusConfig(port=exporter.port), "second")

"""Prometheus's own programs, against the server."""

import asyncio
import subprocess
from contextlib import suppress
from datetime import UTC, datetime

import httpx
from prometheus_client.parser import text_string_to_metric_families

import agentcore
from agentcore.demo import INCIDENT_FILE
from tests.outside import ROOT
from tests.server.site import open_site, program
from tests.services import free_port, until

RULES = ROOT / "deploy/prometheus-rules.yml"

ALERTMANAGER = """
route: {{ receiver: agentcore, group_wait: 0s, group_interval: 100ms, repeat_interval: 100ms }}
receivers:
  - name: agentcore
    webhook_configs:
      - url: {url}/api/webhooks/incident
        send_resolved: true
        http_config: {{ authorization: {{ credentials: {token} }} }}
"""

# `bad` turns down half of 600 an hour, on two servers. `good` turns down a tenth, and `quiet` hears almost nothing.
RULE_TEST = f"""
rule_files: [{RULES}]
tests:
  - interval: 1m
    input_series:
      - {{ series: 'agentcore_contributions_total{{workflow="bad", instance="a"}}', values: 0+10x40 }}
      - {{ series: 'agentcore_contributions_total{{workflow="bad", instance="b"}}', values: 0+10x40 }}
      - {{ series: 'agentcore_rejections_total{{workflow="bad", instance="a", reason="field"}}', values: 0+3x40 }}
      - {{ series: 'agentcore_rejections_total{{workflow="bad", instance="a", reason="rule"}}', values: 0+2x40 }}
      - {{ series: 'agentcore_contributions_total{{workflow="good"}}', values: 0+10x40 }}
      - {{ series: 'agentcore_rejections_total{{workflow="good"}}', values: 0+1x40 }}
      - {{ series: 'agentcore_contributions_total{{workflow="quiet"}}', values: 0+1x40 }}
      - {{ series: 'agentcore_rejections_total{{workflow="quiet"}}', values: 0+1x40 }}
      - {{ series: 'agentcore_inbox_oldest_seconds{{workflow="bad", kind="blocked"}}', values: 0+60x40 }}
      - {{ series: 'agentcore_inbox_oldest_seconds{{workflow="good", kind="question"}}', values: 0+60x40 }}
    alert_rule_test:
      - eval_time: 35m
        alertname: AgentcoreRejectionRateHigh
        exp_alerts:
          - exp_labels: {{ workflow: bad, severity: warning }}
            exp_annotations: {{ summary: 50% of what is offered to bad is rejected. }}
      - eval_time: 35m
        alertname: AgentcoreRunsBlocked
        exp_alerts:
          - exp_labels: {{ workflow: bad, severity: warning }}
            exp_annotations: {{ summary: A run of bad has needed an operator for over 30 minutes. }}
"""


def promtool(*arguments, stdin=""):
    done = subprocess.run([program("promtool"), *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


async def scraped(site):
    text = (await site.admin.get("/metrics")).text
    return text, [sample for family in text_string_to_metric_families(text) for sample in family.samples]


async def test_the_metrics_count_what_happened_and_promtool_accepts_them(site):
    site.broken = True
    await site.start("a", "model", note="private words")
    await site.start("b", "tool")
    await scraped(site)  # a second reading must not count anything twice
    text, samples = await scraped(site)
    totals = {}
    for sample in samples:
        totals[sample.name] = totals.get(sample.name, 0) + sample.value
    wanted = {"runs_started_total": 2, "contributions_total": 2, "rejections_total": 1, "inbox_items": 2}
    assert {name: totals[f"agentcore_{name}"] for name in wanted} == wanted
    assert "private words" not in text
    promtool("check", "metrics", stdin=text)


def test_the_rules_fire_on_a_high_rejection_rate_and_only_then(tmp_path):
    promtool("check", "rules", RULES)
    (tmp_path / "test.yml").write_text(RULE_TEST)
    promtool("test", "rules", tmp_path / "test.yml")


async def test_alertmanager_starts_an_incident_a_repeat_starts_nothing_and_resolved_ends_it(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    command = [program("prometheus-alertmanager"), f"--web.listen-address={address}", "--cluster.listen-address="]
    command += ["--config.file=alertmanager.yml", "--storage.path=data", "--log.level=error"]
    alert = {"labels": {"alertname": "CheckoutSlow"}, "annotations": {"summary": "p99 is 2400 ms"}}
    alert["startsAt"] = datetime.now(UTC).isoformat()

    async def tell(**more):
        with suppress(httpx.TransportError):  # it is still starting
            return (await site.client().post(f"http://{address}/api/v2/alerts", json=[alert | more])).is_success

    async def repeated():
        return deliveries.count("ignored") >= 2

    async def trigger(*arguments):
        results = await deliver(*arguments)
        deliveries.extend(result["result"] for result in results)
        return results

    async with open_site(tmp_path / "runs.db", [agentcore.load(INCIDENT_FILE)]) as site:
        site.thinking.clear()
        deliveries, deliver, site.runtime.trigger = [], site.runtime.trigger, trigger
        token = await site.token("alertmanager", "webhook:incident")
        (tmp_path / "alertmanager.yml").write_text(ALERTMANAGER.format(url=site.url, token=token))
        process = await asyncio.create_subprocess_exec(*command, cwd=tmp_path)
        try:
            await until(tell)
            await until(repeated)
            (summary,) = await site.runtime.runs()
            assert (await site.runtime.get(summary.id)).input["alert"] == "CheckoutSlow: p99 is 2400 ms"
            assert await tell(endsAt=datetime.now(UTC).isoformat())
            run = await site.reaches(summary.id, "finished")
        finally:
            process.terminate()
            await process.wait()
        assert run.path == ["received", "assess", "resolved"]
        assert (deliveries.count("started"), len(await site.runtime.runs())) == (1, 1)

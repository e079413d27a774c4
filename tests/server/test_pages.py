"""The console's rarer pages and forms, as a browser with no scripts uses them."""

import html
import re

from tests.server.site import ADMIN
from tests.workflows import workflow


async def submit(browser, page, marker, **typed):
    """Send the form on the page that holds this text, with its hidden fields."""
    forms = re.findall(r'<form class="action".*?</form>', (await browser.get(page)).text, re.DOTALL)
    (form,) = [form for form in forms if marker in form]
    hidden = {name: html.unescape(value) for name, value in re.findall(r'"hidden" name="(\w+)" value="(.*?)"', form)}
    address = html.unescape(re.search(r'action="(.*?)"', form)[1])
    response = await browser.post(address, data=hidden | typed, follow_redirects=True)
    assert response.status_code == 200, response.text
    return response.text


async def signed_in(site, secret):
    browser = site.client()
    await browser.post("/sign-in", data={"token": secret})
    return browser


async def test_each_form_does_what_it_says(site):
    site.broken = True
    await site.canary()
    for way in ("tool", "event", "effect"):
        await site.start(way, way)
    browser = await signed_in(site, ADMIN)
    for run_id, label in (("tool", ">Supply<"), ("event", ">Send<")):
        await submit(browser, f"/runs/{run_id}", label, **{"value.0": "by hand"})
        assert (await site.reaches(run_id, "finished")).context["said"] == "by hand"

    assert "Try again with the same key" not in (await browser.get("/runs/effect")).text
    await submit(browser, "/runs/effect", 'name="happened" value="false"')
    await site.reaches("effect", "blocked")
    assert len(site.charges) == 2
    assert "Effect in doubt" in await submit(browser, "/runs/effect", ">Cancel run<")
    await submit(browser, "/inbox", 'name="happened" value="true"')
    assert await site.runtime.inbox() == []

    await submit(browser, "/workflows/refund", "Promote v2")
    assert (await site.runtime.releases())[0].stable == "2"
    await submit(browser, "/workflows/refund", "Withdraw v2")
    assert (await site.runtime.releases())[0].stable == "1"


async def test_an_approver_gets_an_inbox_and_a_reader_gets_no_forms(site):
    await site.start("mine", "finance")
    await site.start("other", "escalate")
    reader, dana = [await signed_in(site, await site.token(*given)) for given in (("r", "read"), ("d", "user:finance"))]
    for page in ("/inbox", "/runs/mine", "/runs/other"):
        assert 'class="action"' not in (await reader.get(page)).raise_for_status().text
    assert re.findall('aria-label="Run (.*?)"', (await dana.get("/", follow_redirects=True)).text) == ["mine"]
    assert "Nothing is waiting" in await submit(dana, "/inbox", ">Answer<", **{"value.0": "yes"})


async def test_children_forks_and_a_large_workflow_with_a_long_timeline_are_shown(site, tmp_path):
    (tmp_path / "child.yaml").write_text(
        "fsm: { name: child, version: 1, initialState: a, context: { n: { type: int, default: 1 } }, states: { a: { terminal: true } } }"
    )
    step = "requires: [{ name: said, from: { tool: look } }]"
    chain = "".join(
        f"  s{number}: {{ {step}, transitions: [{{ toState: s{number + 1} }}] }}\n" for number in range(150)
    )
    large = workflow(
        "context: { said: { type: string }, n: { type: int } }\ntools: { look: { effect: read } }\nstates:\n"
        "  start: { requires: [{ name: n, from: { workflow: child.yaml, result: context.n } }], transitions: [{ toState: s0 }] }\n"
        f"{chain}  s150: {{ terminal: true }}",
        tmp_path,
    )
    await site.runtime.run(large, run_id="large")
    await site.runtime.fork("large", "s149", run_id="fork")

    async def shown(path):
        return (await site.admin.get(path)).raise_for_status().text

    latest = await shown("/runs/large")
    assert "too large for a legible picture" in latest
    assert "started in start" not in latest
    assert "started in start" in await shown(re.search(r'href="([^"]*)">Earlier', latest)[1])
    assert "Parent" in await shown(re.search(r'href="(/runs/large~[^"]*)"', latest)[1])
    assert "forked run large" in await shown("/runs/fork")
    assert "s149 → s150" in await shown("/workflows/sample")


async def test_a_time_out_that_never_fired_is_listed_and_one_blocked_run_gets_no_bulk_retry(site):
    timed = workflow(
        "context: { said: string }\nstates:\n  start: { requires: [{ name: said, from: { event: invoice } }],"
        " timeout: { after: 14d, toState: expired }, onError: failed, transitions: [{ toState: done }] }\n"
        "  done: { terminal: true }\n  expired: { terminal: true }\n  failed: { terminal: true }"
    )
    await site.runtime.run(timed)
    browser = await signed_in(site, ADMIN)
    listed = re.findall("<p>start → (.*?)</p>", (await browser.get(f"/workflows/{timed.name}")).text)
    assert sorted(listed) == ["done", "expired"]

    site.broken = True
    await site.start("one", "tool")
    assert "Retry in bulk" not in (await browser.get("/inbox")).text
    await site.start("two", "tool")
    assert "Retry all 2" in (await browser.get("/inbox")).text

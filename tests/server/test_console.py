"""The console in real Chromium."""

import pytest
from playwright.async_api import async_playwright, expect

from tests.server.site import ADMIN, LARGE_REFUND, ok, program, refund

MARKUP = '<img src=x onerror="document.title=1"><b id=injected>bold</b>'


@pytest.fixture
async def page(site):
    expect.set_options(timeout=60_000)
    arguments = ["--disable-background-networking", "--disable-gpu"]
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program("chromium"), args=arguments)
        page, faults = await browser.new_page(base_url=site.url, reduced_motion="reduce"), []
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(site.url) or faults.append(request.url))
        yield page
        await browser.close()
    assert faults == []


async def sign_in(page, secret, path):
    await page.goto(path)
    await page.get_by_label("Token").fill(secret)
    await page.keyboard.press("Enter")
    await page.wait_for_url(path)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def test_signing_in_watching_a_refund_move_approving_it_and_rolling_back_a_canary(site, page):
    await site.canary()
    site.thinking.clear()
    ok(await site.admin.post("/api/runs", json={"workflow": "refund", "id": "r", "input": LARGE_REFUND}), 201)
    await page.goto("/runs/r")
    await page.get_by_label("Token").fill("a wrong token")
    await button(page, "Sign in").click()
    await expect(page.get_by_role("alert").first).to_contain_text("unknown or has been revoked")
    await sign_in(page, await site.token("dana", "user:finance", "operator"), "/runs/r")

    current = page.locator(".node.current .name")
    await expect(current).to_have_text("decide")
    site.thinking.set()
    await expect(current).to_have_text("approve")
    await expect(page.locator(".timeline")).to_contain_text("because context.refundCents > 5000")
    await page.get_by_label("Yes").focus()
    for key in ("Space", "Tab", *"Fair", "Enter"):
        await page.keyboard.press(key)
    await expect(current).to_have_text("done")
    await expect(page.locator(".timeline")).to_contain_text("dana gave approved = true")
    await expect(page.locator(".node.visited .name")).to_have_count(5)

    await page.goto("/workflows/refund")
    await expect(page.locator(".badge", has_text="proved")).to_have_count(len(refund().properties))
    await page.get_by_text("Roll back…").click()
    await button(page, "Withdraw v2").click()
    await expect(page.get_by_text("dana withdrew v2")).to_be_visible()
    (release,) = await site.runtime.releases()
    assert (release.stable, release.canary) == ("1", None)

    await button(page, "Sign out").click()
    await page.wait_for_url("/sign-in")
    await page.goto("/runs")
    await expect(page.get_by_label("Token")).to_be_visible()


async def test_an_operator_empties_the_inbox(site, page):
    site.broken = True
    for run_id, way in {"one": "tool", "two": "tool", "three": "tool", "doubt": "effect", "form": "form"}.items():
        await site.start(run_id, way)
    site.broken = False
    await sign_in(page, ADMIN, "/inbox")

    def item(run_id):
        return page.get_by_role("article", name=f"Run {run_id}")

    await button(item("one"), "Retry").click()
    await site.reaches("one", "finished")
    await button(page, "Retry all 2").click()
    for run_id in ("two", "three"):
        await site.reaches(run_id, "finished")
    await expect(page.get_by_role("article")).to_have_count(2)

    for state in ("effect", "again"):
        await expect(item("doubt").locator("header")).to_contain_text(f"· {state} ·")
        await item("doubt").get_by_text("It happened", exact=True).click()
        await item("doubt").locator("details[open] textarea").fill(f"paid in {state}")
        async with page.expect_navigation():
            await button(item("doubt"), "Record this").click()
    assert (await site.reaches("doubt", "finished")).context["second"] == "paid in again"
    assert len(site.charges) == 2

    form = item("form")
    typed = {"count": "7", "share": "0.25", "due": "2027-03-01T09:30", "steps": "wash\n\ndry", "city": "Zürich"}
    for label, text in typed.items():
        await form.get_by_label(label).fill(text)
    await form.get_by_label("size").select_option("xl")
    for label in ("red", "blue", "No"):
        await form.get_by_label(label, exact=True).check()
    await site.start("newer", "escalate")
    await expect(item("newer")).to_be_visible()  # the page was redrawn, and what was typed is still there
    await button(form, "Answer").click()
    await expect(form.get_by_role("alert")).to_contain_text("Seven is unlucky.")
    await form.get_by_label("count").fill("8")
    await button(form, "Answer").click()
    assert (await site.reaches("form", "finished")).context == {
        "count": 8,
        "share": 0.25,
        "size": "xl",
        "due": "2027-03-01T09:30:00Z",
        "tags": ["red", "blue"],
        "steps": ["wash", "dry"],
        "address": {"city": "Zürich", "flat": False},
    }
    await expect(form).to_have_count(0)
    await button(item("newer"), "Acknowledge").click()
    await expect(page.get_by_text("Nothing is waiting for you.")).to_be_visible()


async def test_markup_shows_as_text_and_no_page_is_wider_than_a_phone(site, page):
    await site.start("<i id=injected>?#%", "model", note=MARKUP)
    await site.start("x" * 200, "escalate", note=f"{MARKUP} \u202e001$")
    for way in ("form", "effect", "event"):
        await site.start(way, way)
    await page.set_viewport_size({"width": 360, "height": 740})
    await sign_in(page, ADMIN, "/runs")
    await page.get_by_role("link", name="<i id=injected>").click()
    await expect(page.locator(".timeline")).to_contain_text("refused the answer")
    await expect(page.locator(".pairs dd", has_text=MARKUP)).to_have_count(2)  # the ticket, and the model's answer
    others = "/", "/runs", f"/runs?state={MARKUP}", f"/runs/{'x' * 200}", "/runs/<b id=injected>", "/workflows"
    for path in (page.url, *others, "/workflows/desk", "/inbox"):
        await page.goto(path)
        assert await page.locator("#injected, img").count() == 0, path
        assert await page.evaluate("document.documentElement.scrollWidth") == 360, path
    await expect(page.get_by_text(f"Look at this. {MARKUP} \\u202e001$")).to_be_visible()

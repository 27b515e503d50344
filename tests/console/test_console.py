"""The console in a real browser. CHROMIUM names the browser, if it is not `chromium` on PATH."""

import json
import os
import re
import shutil
import signal
from collections.abc import Iterator

import pytest
from conftest import Daemon
from playwright.sync_api import Browser, Page, expect, sync_playwright

MES = "MES 12-99"
HOSTILE = '</q><img src=x onerror="document.title=1"><script>document.title=2</script> ' + "W" * 300
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert program, "Chromium is not installed"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def page(browser: Browser, daemon: Daemon) -> Iterator[Page]:
    """A signed-in console, which must get through the test with no reload and no script error."""
    daemon.cli("sim", "price", MES, "5000").check_returncode()
    with browser.new_page() as page:
        page.goto(daemon.cli("console", "--no-open").stdout.strip())
        expect(page.locator(".account")).to_contain_text("Sim101")
        mishaps: list[object] = []
        page.on("pageerror", lambda error: mishaps.append(error))
        page.on("framenavigated", lambda frame: mishaps.append(frame))
        yield page
        assert mishaps == []


def buy(page: Page, daemon: Daemon, qty: int, **more: object) -> str:
    """Places an order as the agent, and gives its reason code or else its status."""
    order = {"account": "sim", "instrument": MES, "side": "BUY", "qty": qty, **more}
    headers = {"Authorization": f"Bearer {daemon.token}"}
    url = f"http://{daemon.address}/v1/orders"
    outcome = page.request.post(url, data=order, headers=headers).json()
    return str(outcome["reason_code"] or outcome["status"])


def test_a_refusal_appears_and_a_click_shows_its_checks(page: Page, daemon: Daemon) -> None:
    assert buy(page, daemon, 20, reason="a sure thing") == "MAX_CONTRACTS_PER_ORDER"
    row = page.locator("#feed details", has_text="MAX_CONTRACTS_PER_ORDER")
    expect(row.locator("summary")).to_contain_text(f"BUY 20 {MES}")
    expect(row.locator("blockquote")).to_be_hidden()
    row.locator("summary").click()
    assert buy(page, daemon, 1) == "FILLED"
    expect(page.locator(".account table")).to_contain_text(MES)
    expect(row.locator("blockquote")).to_be_visible()
    expect(row.locator("blockquote")).to_contain_text("a sure thing")
    expect(row.locator(".refused").first).to_contain_text("20 / 2")


def test_the_kill_button_stops_orders_and_nothing_on_the_page_releases_it(
    page: Page, daemon: Daemon
) -> None:
    page.get_by_role("button", name="Kill switch").click()
    expect(page.locator("#board")).to_contain_text("ENGAGED by console")
    expect(page.get_by_role("button", name="KILLED")).to_be_disabled()
    assert buy(page, daemon, 1) == "KILL_SWITCH"
    expect(page.locator("button:enabled, a, input")).to_have_text(["Flatten"])
    daemon.cli("unkill").check_returncode()
    expect(page.locator("#board")).not_to_contain_text("ENGAGED")
    expect(page.get_by_role("button", name="Kill switch")).to_be_enabled()


def test_flatten_asks_first(page: Page, daemon: Daemon) -> None:
    assert buy(page, daemon, 2, stop_loss=4990) == "FILLED"
    expect(page.locator(".account")).to_contain_text("2 at 4990")
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_role("button", name="Flatten").click()
    expect(page.locator("#answer")).to_be_hidden()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Flatten").click()
    expect(page.locator(".account")).to_contain_text("Flat.")
    account = json.loads(daemon.cli("status", "--json").stdout)["accounts"][0]
    assert (account["positions"], account["orders"]) == ([], [])


def test_hostile_text_is_inert_and_fits_a_phone(page: Page, daemon: Daemon) -> None:
    page.set_viewport_size({"width": 360, "height": 740})
    daemon.edit_config("# human_confirm", "human_confirm")
    daemon.cli("config", "apply").check_returncode()
    assert buy(page, daemon, 1, reason=HOSTILE) == "HELD"
    expect(page.locator(".held q")).to_have_text(HOSTILE)
    assert buy(page, daemon, 1, instrument=HOSTILE[:80]) == "INVALID_INSTRUMENT"
    daemon.cli("kill", "--reason", HOSTILE).check_returncode()
    expect(page.locator("#board")).to_contain_text(HOSTILE)
    expect(page).to_have_title("KILLED · pitguard")
    for summary in page.locator("summary").all():
        summary.click()
    expect(page.locator("blockquote")).to_contain_text(HOSTILE)
    expect(page.locator("main img, main script")).to_have_count(0)
    assert page.locator("html").evaluate("page => page.scrollWidth") == 360


def test_a_hung_or_stopped_daemon_marks_the_page_stale(page: Page, daemon: Daemon) -> None:
    stale = page.locator("#stale")
    daemon.process.send_signal(signal.SIGSTOP)
    expect(stale).to_be_visible()
    expect(page).to_have_title(re.compile("STALE"))
    daemon.process.send_signal(signal.SIGCONT)
    expect(stale).to_be_hidden()

    daemon.stop()
    expect(stale).to_be_visible()
    page.get_by_role("button", name="Kill switch").click()
    expect(page.locator("#answer")).to_contain_text("NOT confirmed: run pitguard kill")

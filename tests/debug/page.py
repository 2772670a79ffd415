"""Opens the profile's page in Chromium."""

import os
import shutil
import subprocess
from pathlib import Path

from playwright.sync_api import sync_playwright

MARKUP = "</script><img src=x onerror=\"document.title='taken'\"><!-- &amp; {data}"


def show(*arguments):
    command = [os.environ["PTXRUN"], "profile", "--html", "page.html", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    page.goto(Path("page.html").absolute().as_uri())


def row(text):
    return page.locator(".columns tr.line", has_text=text)


def cells(text):
    return row(text).locator("td").all_inner_texts()


def figures(rows):
    return page.locator(f"#totals {rows} td").all_inner_texts()


def heat(text):
    return row(text).locator(".code").evaluate("it => getComputedStyle(it).backgroundColor")


def lanes_at(fraction):
    """The mask that the picture shows at this fraction of its width."""
    script = """(canvas, fraction) => Array.from({ length: 32 }, (_, lane) =>
        canvas.getContext("2d").getImageData(24 + fraction * (canvas.width - 24), 10 + 6 * lane, 1, 1).data[3])"""
    opacities = page.locator("#timeline").evaluate(script, fraction)
    return sum((opacity > 200) << lane for lane, opacity in enumerate(opacities))


with sync_playwright() as playwright:
    browser = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    assert browser, "Chromium is not installed"
    page = playwright.chromium.launch(executable_path=browser).new_page()
    page.set_default_timeout(100_000)
    problems, requests = [], set()
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda request: requests.add(request.url))

    # Each of three blocks runs 3 instructions with all lanes, 6 with 12, 2 with 8 and 2 with all.
    show("short_circuit.ptx", "--reconvergence")
    assert figures("tr.current")[-2:] == ["39", "59.6"]
    assert cells("@%beyond") == ["12", "@%beyond bra done;", "", "", "3", "100.0%", "3 of 3", "480"]
    assert [lanes_at(at / 13) for at in [1.5, 6, 10, 12]] == [0xFFFFFFFF, 0xFFF, 0xDB6, 0xFFFFFFFF]
    assert page.locator("#regions rect.block").count() == 4
    assert page.locator("#regions path.edge.parted").count() == 4
    page.locator("#timeline").hover()
    assert "mask 0x00000fff, short_circuit.ptx:17: rem.s32" in page.inner_text("#moment")
    assert heat("@%beyond") == heat("neg.s32")
    page.select_option("#metric", "idle lanes, by the branch to blame")
    assert len({heat("@%beyond"), heat("@%whole"), heat("neg.s32")}) == 3
    page.select_option("#kernel", "short_circuit (none)")
    assert figures("tr.current")[-2] == "51"

    show("short_circuit.ptx", "--json", "before.json")
    show("short_circuit.ptx", "--reconvergence", "post-dominator", "--grid", "1", "--compare", "before.json")
    assert figures("tr")[-2::-11][:3] == ["0.333", "39", "13"]

    Path("flow.cu").write_text(Path("flow.cu").read_text().replace("sum += 10;", f"sum += 10; // {MARKUP}"))
    show("--", "./flow", "loop_with_break")
    assert cells("sum += 10")[1].endswith(MARKUP) and cells("sum += 10")[5] == "75.0%"
    assert page.locator("#regions rect.loop").count() == 1
    row("sum += 10").click()
    assert any(text.startswith("add.s32") for text in page.locator("tr.ptx .code").all_inner_texts())
    assert page.title() == "ptxrun profile" and page.locator("img").count() == 0

    name = "<img src=x onerror=alert(1)>.ptx"
    shutil.copy("irreducible.ptx", name)
    show(name)
    assert page.inner_text("tr.file") == name and page.locator("img").count() == 0

    show("--", "true")
    assert page.inner_text("main") == "No kernel was launched."
    assert not problems and len(requests) == 1, (problems, requests)
print("passed")

"""The pages in headless Chromium, opened as files."""

from pathlib import Path

import pytest

from tests.lab.fabrics import generate
from tests.report.html import browser, gallery
from tests.report.html.gallery import render
from tests.support import facts

pytestmark = pytest.mark.lab
FAULTS = Path(__file__).with_name("faults.js").read_text()
BLOCK = "export NCCL_ALGO=Ring\nexport NCCL_IB_SUBNET_AWARE_ROUTING=1"


class Reader:
    def __init__(self, page, folder):
        self.page, self.file, self.requests, self.complaints = page, folder / "report.html", [], []
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("console", lambda message: self.complaints.append(message.text))
        page.on("pageerror", lambda error: self.complaints.append(error.message))
        page.on("dialog", lambda dialog: (self.complaints.append(dialog.message), dialog.dismiss()))

    def open(self, text):
        self.requests, self.complaints = [], []
        self.file.write_text(text, encoding="utf-8")
        self.page.goto(self.file.as_uri())
        self.page.evaluate("document.querySelectorAll('details').forEach((one) => (one.open = true))")

    def ask(self, function):
        return self.page.evaluate(f"() => {{ {FAULTS}; return {function}(); }}")

    def faults(self):
        """On a whole screen, half of one and a phone."""
        found = []
        for width, scheme in ((1280, "light"), (960, "dark"), (360, "dark")):
            self.page.set_viewport_size({"width": width, "height": 800})
            self.page.emulate_media(color_scheme=scheme)
            seen = self.ask("layout") + (self.ask("contrast") if width > 360 else [])
            found += [f"at {width} px, {one}" for one in seen]
        return found + self.complaints + [url for url in self.requests if url != self.file.as_uri()]


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    if not browser.program():
        pytest.skip("Chromium is not installed")
    with browser.new_page(permissions=["clipboard-read", "clipboard-write"]) as page:
        yield Reader(page, tmp_path_factory.mktemp("pages"))


@pytest.mark.parametrize("name", gallery.MAKERS)
def test_the_page_is_legible_and_asks_for_nothing(reader, name):
    reader.open(render(gallery.report(name)))
    assert reader.faults() == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(120))
def test_any_small_fabric_is_legible(reader, seed):
    reader.open(render(facts.report(generate(seed), traced=seed % 2 == 0)))
    assert reader.faults() == []


@pytest.mark.slow
@pytest.mark.parametrize("plan", ["isolated", "flat", "ipv6", "routed", "leaves", "infiniband"])
def test_a_thousand_hosts_make_a_small_page(reader, plan):
    text = render(facts.report(gallery.rails(1024, plan)))
    reader.open(text)
    assert reader.faults() == [] and len(text) < 100_000 and "1023 hosts" in text


def test_the_checks_see_a_spoilt_page(reader):
    reader.open(render(gallery.report("pair")))
    reader.page.evaluate("""() => {
        for (const text of document.querySelectorAll("text.name"))
            text.setAttribute("x", -20), text.setAttribute("y", 9);
        Object.assign(document.querySelector("h2").style, {color: "#888", width: "2000px", background: "#999"});
    }""")
    found = "\n".join(reader.faults())
    assert all(words in found for words in ("sideways", "host-0 leaves", "host-1 overlaps host-0", "is faint"))


def test_the_theme_follows_the_system(reader):
    reader.open(render(gallery.report("pair")))
    light = {}
    for scheme in ("light", "dark"):
        reader.page.emulate_media(color_scheme=scheme)
        light[scheme] = reader.ask("(() => luminance(background(document.body)))")
    assert light["dark"] < 0.05 < 0.8 < light["light"]


def test_the_policy_stops_what_is_not_the_pages_own(reader, tmp_path):
    (tmp_path / "other.js").write_text("document.title = 'ran'")
    extra = f"<script>document.title = 'ran'</script><script src='{(tmp_path / 'other.js').as_uri()}'></script>"
    reader.open(render(gallery.report("pair")).replace("</main>", f"{extra}</main>"))
    assert reader.page.title().startswith("Ready")
    assert sum("Content Security Policy" in complaint for complaint in reader.complaints) == 2


@pytest.mark.parametrize("clipboard", ["navigator.clipboard", "undefined"])
def test_the_button_copies_the_exact_block(reader, clipboard):
    reader.open(render(gallery.report("demo")))
    page = reader.page
    page.evaluate("(window.real = navigator.clipboard).writeText('')")
    page.evaluate(f"void Object.defineProperty(navigator, 'clipboard', {{value: {clipboard}}})")
    page.click("section > .pasted button")
    page.wait_for_selector("button:text('Copied')")
    assert page.evaluate("real.readText()") == BLOCK

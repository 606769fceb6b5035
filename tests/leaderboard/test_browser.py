"""The site in Chromium, opened as files."""

import pytest

import robench
from tests import toys
from tests.leaderboard.made_up import HOSTILE, entry, file, hostile_entries


def published(folder, *entries):
    file(folder / "board", *entries)
    robench.publish(folder / "board", out=folder / "site", title=HOSTILE[0])
    return (folder / "site/index.html").as_uri()


def models(page):
    names = page.locator("#models tbody tr:visible th a").all_inner_texts()
    return [name.partition(" + ")[0] for name in names]


@pytest.mark.slow
def test_sorting_filtering_links_keys_and_themes(page, tmp_path):
    entries = [
        entry("1" * 10, victim="solid", paper="https://example.org/paper"),
        entry("1" + "0" * 9, victim="frail", defense="sor"),
        entry("1" * 5 + "0" * 5, victim="middling", attack="pgd"),
        entry("1" * 10, victim="elsewhere", threat="l2=2"),
    ]
    page.goto(published(tmp_path, *entries))
    assert models(page) == ["solid", "frail", "middling"]
    best = page.get_by_role("button", name="worst case")
    best.click()
    assert models(page) == ["solid", "middling", "frail"]
    best.press("Enter")
    assert models(page) == ["frail", "middling", "solid"]
    page.locator("#models select[name=defense]").select_option("none")
    page.reload()
    assert models(page) == ["middling", "solid"]
    page.locator("#models input").fill("SOL")
    assert (models(page), page.inner_text("#models output")) == (["solid"], "1 of 3")
    light = page.evaluate(colour := "getComputedStyle(document.body).backgroundColor")
    page.click("#theme")
    assert page.evaluate(colour) != light
    page.locator("#models").get_by_role("link", name="solid").press("Enter")
    assert "--limit 10 -v solid -f none -a auto -t l2=1 --adaptive" in page.inner_text("#command")
    assert page.locator("a[href='https://example.org/paper']").count() == 1
    page.click(".crumbs a")
    page.get_by_role("link", name="l2=2").click()
    page.wait_for_url("**/*l2-2*")
    assert models(page) == ["elsewhere"]


@pytest.mark.slow
def test_names_stay_text_and_fit_a_phone(page, tmp_path):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(published(tmp_path, *hostile_entries()))
    assert sorted(models(page)) == sorted(HOSTILE)
    links = page.eval_on_selector_all("#models th a", "all => all.map(a => [a.text, a.href])")
    links = [(text.partition(" + ")[0], address) for text, address in links]
    for text, address in [(HOSTILE[0], page.url), *links]:
        page.goto(address)
        assert text in page.inner_text("main")
        assert page.evaluate("document.scripts.length") == 1
        assert page.evaluate("[...document.links].every(a => a.protocol === 'file:')")
        assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.slow
def test_a_runs_page_has_its_clouds(page, tmp_path):
    def drop(model, batch, threat):
        return batch.points[:, 3:]

    attacks = [toys.push, robench.use(drop, name=f"</script>{HOSTILE[0]}")]
    toys.run(attacks=attacks, threats=["linf=0.1,dropped=3"]).save(path := tmp_path / "run.html")
    page.goto(path.as_uri())
    notes = page.locator("#clouds figcaption span:first-of-type")
    assert notes.all_inner_texts() == ["16 points", "16 moved"]
    page.locator("#clouds").get_by_label("Attack", exact=True).select_option(index=1)
    assert notes.all_inner_texts() == ["16 points", "13 unchanged, 3 dropped"]
    assert "50.0%" in page.inner_text("[id$=-attacks] tbody tr")

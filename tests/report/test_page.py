"""The report in a real browser."""

import os
import shutil
import time
from pathlib import Path

import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

import lnoise
from tests.helpers import clusters, fit, method, scraped_folder

HOSTILE = ["=1+1", "<img src=x onerror=alert(1)>", 'a,"b" {{ 7 * 7 }} <!--<script>']


@pytest.fixture(scope="module")
def chromium():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("install Chromium and chromedriver")
    options = webdriver.ChromeOptions()
    # Chromium's sandbox refuses to start as root.
    for argument in ["--headless", "--disable-dev-shm-usage", "--window-size=1300,1000"]:
        options.add_argument(argument)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, path):
        self.browser.get(Path(path).resolve().as_uri())

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)"
        return self.browser.execute_script(script, selector)

    def pictures(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].filter((image) => image.naturalWidth).length"
        WebDriverWait(self.browser, 10, 0.05).until(
            lambda browser: browser.execute_script("return [...document.images].every((image) => image.complete)")
        )
        return self.browser.execute_script(script, selector)

    def choose(self, selector, text, number=0):
        Select(self.all(selector)[number]).select_by_visible_text(text)

    def save(self):
        folder = Path(f"download-{time.monotonic_ns()}").resolve()
        self.browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(folder)})
        self.all("#save")[0].click()
        saved = folder / "reviewed.csv"
        WebDriverWait(self.browser, 20, 0.05).until(lambda _: saved.exists() and saved.stat().st_size)
        return saved


@pytest.fixture
def page(chromium):
    yield Page(chromium)
    assert [entry for entry in chromium.get_log("browser") if entry["level"] == "SEVERE"] == []


def test_a_user_filters_overrules_and_saves_a_list_to_train_on(page, encoded):
    wrong = scraped_folder("photos")
    table = lnoise.audit("photos", "out")
    page.open("out/report.html")
    assert page.texts(".rates .mislabeled b") == ["10.0%"]
    assert page.texts(".card .name") == table["path"][:72].tolist()
    assert page.pictures(".card img") == 72
    page.all("#next")[0].click()
    assert page.texts(".card .name") == table["path"][72:].tolist()
    assert page.save().read_text() == Path("out/cleaned.csv").read_text()

    page.choose("#verdict-filter", "looks like another class")
    assert set(page.texts(".card .reason")) == {"looks like another class"}
    page.choose("#verdict-filter", "mislabeled")
    page.choose("#class-filter", "red")
    shown = page.texts(".card .name")
    assert set(shown) == {path for path in wrong if path.startswith("red/")}
    page.choose(".card select", "keep as red", 0)
    page.choose(".card select", "drop", 1)
    page.choose(".card select", "→ green", 2)
    page.open("out/report.html")
    page.choose("#verdict-filter", "overruled")
    assert page.texts(".card .name") == shown

    train = lnoise.ImageList(page.save(), image_size=8, val_fraction=0).train_set
    labels = {
        "/".join(path.split("/")[-2:]): train.classes[label]
        for path, label in zip(train.paths(), train.labels, strict=True)
    }
    assert [labels.get(path) for path in shown] == ["red", None, "green"]
    assert len(labels) == 89


def test_names_stay_text_in_the_page_and_in_a_spreadsheet(page, encoded):
    scraped_folder("photos", HOSTILE)
    name = f"{HOSTILE[1]}/<svg onload=alert(2)> #1%.jpg"
    shutil.copy(next(Path("photos", HOSTILE[0]).glob("3*")), Path("photos", name))
    lnoise.audit("photos", "out")
    page.open("out/report.html")
    assert set(page.texts("#classes th")[1:]) == set(page.texts("#class-filter option")[1:]) == set(HOSTILE)
    assert name in page.texts(".card .name")
    assert name in page.texts("#duplicates")[0]
    assert not page.all("[onerror], [onload]")
    saved = page.save()
    assert saved.read_text() == Path("out/cleaned.csv").read_text()
    assert set(pd.read_csv(saved)["label"]) == {"'=1+1", *HOSTILE[1:]}
    assert set(lnoise.ImageList(saved, image_size=8).classes) == set(HOSTILE)


def test_images_past_the_thumbnails_come_from_their_files(page, encoded, monkeypatch):
    monkeypatch.setattr("lnoise.report.thumbnails.MAX_THUMBNAILS", 10)
    scraped_folder("my #1 photos")
    lnoise.audit("my #1 photos", "out")
    page.open("out/report.html")
    assert page.pictures(".card img[src^=data]") <= 10
    assert page.pictures(".card img") == 72


def test_features_with_many_classes_get_a_heat_map_and_a_list_of_positions(page):
    lnoise.audit(clusters([10] * 30, flipped=0.1)[0], "out")
    page.open("out/report.html")
    assert page.pictures("#confusion img") == 1
    assert page.save().read_text() == Path("out/cleaned.csv").read_text()


@pytest.mark.parametrize(("name", "soft_labels", "pictures"), [("GRIP", 9, 0), ("MInsCorr", 0, 30)])
def test_a_fit_adds_its_curves_and_what_the_method_made(page, name, soft_labels, pictures):
    fit(method(name))
    page.open("out/report.html")
    assert {"train accuracy", "val accuracy", "train loss"} <= set(page.texts(".legend span"))
    assert len(page.all("polyline")[0].get_attribute("points").split()) == 4
    assert len(page.all("#soft-labels td")) == soft_labels
    assert page.pictures("#corrections img") == pictures
    assert page.pictures(".card img") == 41

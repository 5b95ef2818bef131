import json
import re
import shutil

import pytest
from forger import reissue
from harness import cli, train
from hostile import MARKUP, NOTE
from unfinished import cut

from rshd import api
from rshd.compare.comparison import compare
from rshd.plan import planning, settings
from rshd.read.notes import read_notes
from rshd.report import notes as packing
from rshd.train import runner


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def levels(page):
    return texts(page, ".run > summary .status")


def open_first(page, outcome):
    page.select_option("#outcome", label=outcome)
    page.locator(".note summary").first.click()
    page.wait_for_selector(".note-details")


def audit_file(run, path, **changes):
    report = api.audit(run, "rules").model_dump(mode="json")
    next(check for check in report["checks"] if check["name"] == "grades").update(changes)
    path.write_text(json.dumps(report))
    return path


def test_the_verdict_comes_first_and_claims_no_more_than_was_checked(view, diagnostic_run):
    page = view(diagnostic_run.path)
    assert page.locator("main section").first.get_attribute("id") == "verdict"
    checked = page.text_content("#checked")
    assert "Only the files were checked in full" in checked and "(not verified)" in " ".join(checked.split())
    assert diagnostic_run.plan.commit[:12] in checked and diagnostic_run.plan.source_sha256[:12] in checked
    assert levels(page) == ["passed", "not checked", "not checked", "not checked"]
    assert texts(page, "#remarks li") == list(diagnostic_run.seal.remarks)
    seeds = diagnostic_run.seal.seeds.values()
    assert f"in {sum(one['chance_beaten'] for one in seeds)} of 3 seeds" in page.text_content("#claims")
    columns = ("written", "clean", "admitted", "no_gain", "leaked", "malformed")
    counts = [str(sum(one[f"notes_{name}"] for one in seeds)) for name in columns]
    assert texts(page, "#funnel td.figure") == [*counts, "0"]
    assert page.locator("figure").first.locator("g.series-0").count() == 2


def test_every_note_is_listed_and_can_be_found(view, diagnostic_run):
    page, notes = view(diagnostic_run.path), list(read_notes(diagnostic_run))
    walk = """() => {
        const read = () => [...document.querySelectorAll(".note-text")].map((one) => one.textContent);
        const all = read(), next = document.getElementById("next");
        while (!next.disabled) { next.click(); all.push(...read()); }
        return all;
    }"""
    assert page.evaluate(walk) == [note.text for note in notes]
    page.select_option("#outcome", label="leaked")
    last = [note for note in notes if note.outcome == "leaked"][-1]
    page.select_option("#seed", label=f"seed {last.seed}")
    page.fill("#step", str(last.step))
    page.fill("#search", "HOLDS the ref")
    wanted = [note.text for note in notes if (note.outcome, note.seed, note.step) == ("leaked", last.seed, last.step)]
    assert texts(page, ".note-text") == wanted
    page.fill("#search", "(.*")
    assert page.text_content("#found") == "No note matches"


def test_text_stays_text(view, hostile_run):
    page = view(hostile_run.path)
    leak = next(read_notes(hostile_run, "leaked"))
    open_first(page, "leaked")
    assert texts(page, ".note-text")[0] == NOTE
    assert texts(page, ".note mark")[0] == NOTE[slice(*leak.span)] == "417"
    assert texts(page, ".note-details .text")[:2] == [f"{MARKUP} Add 17 and 400.", "417"]
    page.select_option("#outcome", "")
    page.evaluate("document.querySelectorAll('details').forEach((one) => (one.open = true))")
    page.locator(".note-details").nth(page.locator(".note").count() - 1).wait_for()
    assert any(MARKUP in text for text in texts(page, ".note-details > .block .text"))
    assert texts(page, ".run > summary strong") == [hostile_run.path.name]
    assert "<b>model" in page.text_content("header") and "</script></pre>" in page.text_content("pre")
    assert page.locator("img, b").count() == 0 and page.evaluate("window.pwned") is None


def test_the_policy_blocks_a_script_that_got_in(view, diagnostic_run):
    page = view(diagnostic_run.path)
    page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'pwned=1'}))")
    assert page.evaluate("window.pwned") is None
    assert "Content Security Policy" in view.trouble.pop()


def test_a_picked_replay_is_shaded_by_its_lift(view, diagnostic_run):
    page, note = view(diagnostic_run.path), next(read_notes(diagnostic_run, "admitted"))
    step, place = diagnostic_run.step(note.seed, note.step), (note.position, note.index)
    open_first(page, "admitted")
    attempt = next(one for one in step.rollouts if one.place == place)
    shown = [one.sample.text for one in (attempt, *step.replays(1)[place])]
    assert texts(page, ".note-details > .block .text") == shown
    target = next(one for one in step.update.targets if one.place == place)
    lifts = [teacher - student for teacher, student in zip(target.teacher, target.student, strict=True)]
    tokens = page.locator(".block", has_text=f"Replay {note.picked + 1}, picked").locator(".token")
    weights = tokens.evaluate_all("(all) => all.map((one) => Number(one.style.getPropertyValue('--weight')))")
    assert max(lifts) > 0.01 and weights == pytest.approx([abs(lift) / 2 for lift in lifts], abs=0.003)
    assert tokens.evaluate_all("(all) => all.map((one) => one.matches('.negative'))") == [lift < 0 for lift in lifts]
    page.check("#lifts")
    shown = tokens.evaluate_all("(all) => all.map((one) => getComputedStyle(one, '::after').content)")
    assert min(lifts) < 0 and shown == [f'"{lift:.2f}"'.replace("-", "−") for lift in lifts]


def test_shortening_is_declared_and_can_be_turned_off(view, diagnostic_run, monkeypatch):
    monkeypatch.setattr(packing, "_BUDGET", 0)
    monkeypatch.setattr(packing, "_SHORTEST", 2)
    note = next(read_notes(diagnostic_run, "admitted"))
    rollouts = diagnostic_run.step(note.seed, note.step).rollouts
    text = next(one.sample.text for one in rollouts if one.place == (note.position, note.index))
    page = view(diagnostic_run.path)
    open_first(page, "admitted")
    assert page.is_visible("#shortened") and "1 token left out" in texts(page, ".gap")
    assert texts(page, ".note-details .text")[2] == f"{text[0]}{len(text) - 2} characters left out{text[-1]}"
    page = view(diagnostic_run.path, "--full")
    open_first(page, "admitted")
    assert not page.is_visible("#shortened") and texts(page, ".note-details .text")[2] == text


def test_arms_are_compared_and_fit_a_phone(view, diagnostic_run, grpo_run):
    page, (contrast,) = view(grpo_run.path, diagnostic_run.path), compare([diagnostic_run, grpo_run]).contrasts
    assert contrast.verdict == "no evidence"
    assert "rshd shows no evidence of a difference from grpo" in page.text_content("#claimed")
    interval = f"[{100 * contrast.low:+.1f}, {100 * contrast.high:+.1f}]".replace("-", "−")
    assert interval in page.text_content("#comparison")
    page.uncheck("[name=series-1]")
    assert page.locator("g.series-1:visible").count() == 0 < page.locator("g.series-0:visible").count()
    page.evaluate("document.querySelectorAll('details').forEach((one) => (one.open = true))")
    for width in (340, 780, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_refused_comparison_says_why(view, diagnostic_run, text_run):
    page = view(diagnostic_run.path, text_run.path)
    assert "cannot be compared" in page.text_content("#claimed") and "No comparison: " in page.text_content("#claimed")
    assert str(text_run.path) not in page.content() and not page.is_visible("#comparison")


def test_deeper_results_come_from_the_given_audit(view, diagnostic_run, tmp_path):
    page = view(diagnostic_run.path, "--audit", audit_file(diagnostic_run, tmp_path / "audit.json"))
    assert levels(page) == ["passed", "passed", "not checked", "not checked"]
    assert "level “rules”" in page.text_content("#checked")


@pytest.mark.parametrize(
    ("change", "standing", "code"),
    [
        ({"status": "failed"}, "failed", 1),
        ({"status": "not_checked"}, "partly checked", 0),
        ({"total": 10**6}, "partly checked", 0),
    ],
)
def test_one_check_short_of_passing_shows(view, diagnostic_run, tmp_path, change, standing, code):
    file = audit_file(diagnostic_run, tmp_path / "audit.json", **change)
    page = view(diagnostic_run.path, "--audit", file, code=code)
    assert levels(page)[1] == standing and "Audited" not in page.text_content("#checked")


@pytest.mark.parametrize("name", ["seed-43/step-0002/note-1/records.jsonl", "receipt.json", "plan.json"])
def test_a_damaged_run_is_never_shown_as_sound(view, diagnostic_run, grpo_run, tmp_path, name):
    copy = shutil.copytree(diagnostic_run.path, tmp_path / "copy")
    earlier = ["--audit", audit_file(diagnostic_run, tmp_path / "audit.json")] * name.endswith(".jsonl")
    (copy / name).write_bytes((copy / name).read_bytes().replace(b"1", b"2", 1))
    page = view(copy, grpo_run.path, *earlier, code=1)
    assert "1 of 2 runs failed a check" in page.text_content("#checked .headline")
    assert levels(page)[:2] == ["failed", "not checked"]
    assert [text.strip() for text in texts(page, "#claims tbody th")] == ["grpo"]
    assert not page.is_visible("#comparison") and page.locator(".note").count() == 0


@pytest.mark.parametrize("first_missing", ["step-0000/probe", "step-0002/screen-1", "step-0002/update"])
def test_an_unfinished_run_is_shown_as_far_as_it_goes(view, text_run, tmp_path, first_missing):
    run = cut(text_run, tmp_path / "copy", first_missing)
    page, notes = view(run.path), list(read_notes(run))
    assert levels(page)[0] == "unfinished" and "claims nothing yet" in page.text_content("#claimed")
    assert page.text_content("#notes h2") == (f"All {len(notes)} notes" if notes else "Notes")
    page.evaluate("document.querySelectorAll('.note').forEach((one) => (one.open = true))")
    if notes:
        page.locator(".note-details").nth(page.locator(".note").count() - 1).wait_for()


def test_the_commit_is_verified_where_its_repository_is_at_hand(view, diagnostic_run, monkeypatch):
    monkeypatch.chdir(diagnostic_run.path.parent)
    assert "(verified)" in view(diagnostic_run.path).text_content("#checked")


def test_the_top_says_what_the_command_says_for_each_run(view, diagnostic_run, grpo_run, tmp_path):
    said = {}
    for run, options in ((diagnostic_run, ("--level", "samples", "--sample", 3)), (grpo_run, ("--level", "files"))):
        said[run.path.name] = cli("audit", run.path, *options).stdout.splitlines()[-1]
        (tmp_path / f"{run.path.name}.json").write_text(cli("audit", run.path, *options, "--json").stdout)
    page = view(diagnostic_run.path, grpo_run.path, "--audit", tmp_path / "run.json")
    assert [" ".join(one.split()) for one in texts(page, ".conclusion")] == [
        f"{name}: {one}" for name, one in said.items()
    ]
    assert "probability 0.33" in said["run"] and "Not checked: commit, signature, plan." in said["run"]
    assert page.text_content("#checked .headline") == "Only the files were checked in full: plain."
    assert re.search(r"\([+−]\d+\.\d points, ", page.text_content("#claimed .headline"))


def test_a_figure_that_an_audit_proved_false_is_withheld(view, text_run, tmp_path):
    forged = reissue(
        text_run, tmp_path / "lie", seeds={"42": text_run.seal.seeds["42"] | {"eval.test.pass_rate": 0.987}}
    )
    assert "98.7%" in view(forged.path).text_content("main")
    (tmp_path / "a.json").write_text(cli("audit", forged.path, "--json").stdout)
    page = view(forged.path, "--audit", tmp_path / "a.json", code=1)
    assert (
        "98.7%" not in page.content()
        and not page.is_visible("#claims")
        and "Check 2.10" in page.text_content("#checked")
    )


def test_seeds_that_never_began_are_not_counted(view, text_settings, tmp_path):
    run = planning.start(
        settings.load_config(None, "smol", [*text_settings, "seeds=1,2,3", "method.arm=grpo"]), tmp_path / "run"
    )
    runner.advance(run, runner.RunOptions(), lambda slot: (slot.seed, slot.step) <= (1, 1))
    shown, tokens = (
        json.loads(cli("show", run.path, "--json").stdout),
        sum(len(one.sample.ids) for one in run.step(1, 1).rollouts),
    )
    assert list(shown["seeds"]) == ["1"] and shown["summary"]["tokens_training"]["mean"] == tokens
    assert [name for name in shown["seeds"]["1"] if name.startswith("eval") and not name.endswith("_before")] == []
    (tmp_path / "a.json").write_text(cli("audit", run.path, "--grader", run.config.grader, "--json").stdout)
    page = view(run.path, "--audit", tmp_path / "a.json")
    cells = [" ".join(one.split()) for one in texts(page, "#claims td")]
    assert (cells[0], cells[1][-3:], cells[-1]) == ("1 begun, 1 steps done", "→ –", str(tokens))
    assert levels(page)[:2] == ["unfinished", "passed"]
    runner.advance(run, runner.RunOptions(), lambda slot: slot.seed == 1)
    assert "renew it" in cli("report", run.path, "--audit", tmp_path / "a.json", "--out", tmp_path / "r.html").stderr


@pytest.mark.parametrize("name", ["seed-43/step-0002/note-1/records.jsonl", "plan.json"])
def test_the_audit_of_a_damaged_run_is_taken(view, diagnostic_run, tmp_path, name):
    copy = shutil.copytree(diagnostic_run.path, tmp_path / "copy")
    (copy / name).write_text("{")
    (tmp_path / "a.json").write_text(cli("audit", copy, "--json").stdout)
    assert "Audit failed at level rules" in view(copy, "--audit", tmp_path / "a.json", code=1).text_content("#checked")


def test_the_address_holds_the_search_the_filters_and_the_open_note(view, diagnostic_run):
    page = view(diagnostic_run.path)
    page.fill("#search", "passed  ROLLOUTS of")
    page.select_option("#seed", label="seed 43")
    page.click("#next")
    page.locator(".note summary").nth(2).click()
    page.wait_for_selector(".note-details")
    state = lambda: (page.input_value("#search"), page.text_content("#found"), texts(page, ".note[open]"))  # noqa: E731
    before = state()
    assert before[1].startswith("21–40") and set(texts(page, ".match")) == {"passed", "rollouts", "of"}
    page.reload()
    page.wait_for_selector(".note-details")
    assert state() == before
    opened, link = (
        page.get_attribute(".note[open]", "data-note"),
        page.locator("text=Link to this note").evaluate("(a) => a.href"),
    )
    page.goto("about:blank")
    page.goto(link)
    page.wait_for_selector(".note-details")
    assert page.get_attribute(".note[open]", "data-note") == opened and page.input_value("#search") == ""


def test_a_revised_note_shows_the_note_that_it_revised(view, tmp_path):
    run = train(tmp_path / "run", "steps=1", "data.eval=null", preset="control")
    notes = list(read_notes(run))
    firsts = {(one.position, one.index): one for one in notes if one.round == 1}
    pairs = ((firsts[one.position, one.index], one) for one in notes if one.origin == "revised")
    first, revised = next(pair for pair in pairs if pair[0].text != pair[1].text)
    page = view(run.path)
    page.goto(f"{page.url.partition('#')[0]}#note=0-42-{revised.step}-2-{revised.position}-{revised.index}")
    page.wait_for_selector(".note-details")
    assert texts(page, ".note-details .text")[0] == first.text != revised.text


def test_the_page_has_a_dark_theme_and_prints_whole(view, diagnostic_run):
    page = view(diagnostic_run.path)

    def style(selector, name):
        return page.locator(selector).first.evaluate(f"(one) => getComputedStyle(one).{name}")

    light = style("body", "backgroundColor"), style("svg text", "fill")
    page.emulate_media(color_scheme="dark")
    assert style("body", "backgroundColor") != light[0] and style("svg text", "fill") != light[1]
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert style("body", "backgroundColor") == light[0] and style(".bar span", "printColorAdjust") == "exact"
    assert page.is_visible("text=chain of receipts")


def test_the_page_opens_in_firefox_and_so_do_its_notes(diagnostic_run, tmp_path):
    firefox, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (firefox and driver):
        pytest.skip("there is no firefox, or no geckodriver, on PATH")
    from selenium import webdriver

    assert cli("report", diagnostic_run.path, "--out", tmp_path / "r.html").returncode == 0
    note, options = next(read_notes(diagnostic_run, "admitted")), webdriver.FirefoxOptions()
    options.binary_location = firefox
    options.add_argument("-headless")
    # No name is looked up, so that the browser calls none of its maker's hosts.
    options.set_preference("network.dns.disabled", True)
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.implicitly_wait(20)
        browser.get(f"{(tmp_path / 'r.html').as_uri()}#note=0-{note.seed}-{note.step}-1-{note.position}-{note.index}")
        assert "Only the files were checked" in browser.find_element("id", "checked").text
        assert len(browser.find_elements("css selector", ".note[open] .token")) == 3
        assert browser.find_element("css selector", ".note[open] .note-text").text == note.text

import json
import shutil

import pytest
from harness import cli, train
from hostile import MARKUP, NOTE

# Without the background flags, Chromium calls its maker's hosts at every start.
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("there is no chromium on PATH")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=_FLAGS)
        yield launched
        launched.close()


@pytest.fixture
def view(browser, tmp_path):
    """Report on the runs and open the page offline. Any error or request in the browser fails the test."""
    context = browser.new_context(offline=True)
    context.set_default_timeout(20_000)
    page, trouble, out = context.new_page(), [], tmp_path / "report.html"
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url.partition("#")[0] == out.as_uri() or trouble.append(request.url))

    def open_report(*arguments, code=0):
        done = cli("report", *arguments, "--out", out)
        assert done.returncode == code, done.stderr
        page.goto("about:blank")
        page.goto(out.as_uri())
        if page.locator("#note-index").count():
            page.wait_for_selector(".note")
        return page

    open_report.trouble = trouble
    yield open_report
    context.close()
    assert trouble == []


@pytest.fixture(scope="session")
def grpo_run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("grpo") / "plain", "method.arm=grpo")


@pytest.fixture(scope="session")
def hostile_run(text_settings, tmp_path_factory):
    """Markup in the model's vocabulary, the notes, the data, the settings and the folder's name."""
    from tiny_models import VOCABULARY, build_model
    from transformers import AutoTokenizer

    folder = tmp_path_factory.mktemp("hostile")
    tokens = [f"{MARKUP}{number}" for number in range(40)]
    model = build_model(folder / "<b>model", vocab_size=VOCABULARY + len(tokens))
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.add_tokens(tokens)
    tokenizer.save_pretrained(model)
    rows = [{"problem": f"{MARKUP} Add {n} and 400.", "answer": str(n + 400)} for n in (17, 25, 31)]
    (folder / "data.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "note.txt").write_text(NOTE, encoding="utf-8")
    return train(
        folder / "<img src=x onerror=pwned=1>",
        *text_settings,
        f"model.name={model}",
        f"data.train={folder / 'data.jsonl'}",
        f"prompts.placebo={folder / 'note.txt'}",
        "method.arm=placebo",
        "steps=2",
        preset="smol",
    )

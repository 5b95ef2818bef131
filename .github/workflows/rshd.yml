name: rshd

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-go@v6
        with:
          go-version: stable
          cache: false
      - name: Install actionlint, which the tests of the workflows use
        run: go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.7
      - run: make test

  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Recompute, audit and gate
        run: make repro
      - name: Summary
        if: ${{ !cancelled() }}
        run: |
          if [ -f dvc-out/gate.md ]; then
            cat dvc-out/gate.md
          else
            echo "## Gate failed: the pipeline stopped before it. The log says why."
          fi >> "$GITHUB_STEP_SUMMARY"
      # The run itself is not uploaded: it holds the problems and their answers.
      - name: Keep the audit report and JUnit
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: gate
          path: |
            dvc-out/audit.json
            dvc-out/gate.xml
            dvc-out/gate.md

name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12"]
    env:
      AUDD_TEST_DATA: /tmp/test-data
      AUDD_TEST_PYTHONS: python${{ matrix.python }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Fetch the test data, which is not in the repository
        env:
          ARCHIVE: ${{ secrets.TEST_DATA_URL }}
        run: |
          : "${ARCHIVE:?set the secret TEST_DATA_URL, as docs/developing.md describes}"
          mkdir "$AUDD_TEST_DATA"
          curl --fail --silent --show-error --location "$ARCHIVE" | tar -xz -C "$AUDD_TEST_DATA"
      - run: .ci/run

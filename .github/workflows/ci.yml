name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    env:
      AUDD_TEST_DATA: /tmp/test-data
      AUDD_TEST_PYTHONS: python
      HAS_TEST_DATA: ${{ secrets.TEST_DATA_URL != '' }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - name: Fetch the test data, which is not in the repository
        if: env.HAS_TEST_DATA == 'true'
        env:
          ARCHIVE: ${{ secrets.TEST_DATA_URL }}
        run: |
          mkdir "$AUDD_TEST_DATA"
          curl --fail --silent --show-error --location "$ARCHIVE" | tar -xz -C "$AUDD_TEST_DATA"
      - name: Run every test
        if: env.HAS_TEST_DATA == 'true'
        run: .ci/run
      - name: Run every test that needs no private data
        if: env.HAS_TEST_DATA != 'true'
        run: |
          make .venv/installed-onnx .venv/installed-reference
          mkdir -p "$AUDD_TEST_DATA/face-models"
          .venv/bin/python - "$AUDD_TEST_DATA/face-models" <<'END'
          import sys
          from data_pipelines.faces.model_files import FACE_MESH, YUNET, model_bytes
          for model in (YUNET, FACE_MESH):
              model_bytes(model).tofile(f"{sys.argv[1]}/{model.name}")
          END
          make lint test test-slow

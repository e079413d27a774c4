name: agentcore
on: [push, pull_request]
permissions:
  contents: read
jobs:
  workflow:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # Set the repository variable AGENTCORE_SOURCE to where you install agentcore from, such as git+https://...
      - run: pip install "${SOURCE:?Set the repository variable AGENTCORE_SOURCE}"
        env:
          SOURCE: ${{ vars.AGENTCORE_SOURCE }}
      - run: agentcore check workflow.yaml
      - run: agentcore test workflow.yaml --min-coverage 100
      - run: agentcore fuzz workflow.yaml

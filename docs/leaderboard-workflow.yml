# Copy to .github/workflows/leaderboard.yml, and set the source of GitHub Pages to "GitHub Actions".
name: leaderboard

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  BOARD: leaderboards

jobs:
  verify:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          path: proposed
          persist-credentials: false
      - if: github.event_name == 'pull_request'
        uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # A repository variable says what pip installs: a pinned git URL or wheel of robench.
      - run: pip install "${ROBENCH:?set the repository variable ROBENCH}"
        env:
          ROBENCH: ${{ vars.ROBENCH }}
      - if: github.event_name == 'pull_request'
        run: robench verify "proposed/$BOARD" --no-replay --base "base/$BOARD"
      - run: robench publish "proposed/$BOARD" --out site
      - if: github.event_name == 'push'
        uses: actions/upload-pages-artifact@v3
        with:
          path: site

  deploy:
    if: github.event_name == 'push'
    needs: verify
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v4

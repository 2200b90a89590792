version: 1
defaults:
  team: search
  tags: [nightly]
models:
  - source: ranker.py:build
    name: ranker
    description: Ranks `things` × 2
    weights_uri: s3://models/ranker/1
    if_changed: true
  - {source: "ranker.py:build", name: wide, arguments: {width: 5}, backward: false}

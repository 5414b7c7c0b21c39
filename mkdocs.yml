site_name: deep2 and ucmayo
strict: true
hooks: [scripts/manual/hook.py]  # writes docs/reference, and adds the changelog

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

# The site opens from disk, and loads nothing from the network.
theme:
  name: material
  font: false
  palette: {primary: blue grey}
  features: [content.code.copy, navigation.footer, navigation.sections]
extra_css: [stylesheets/manual.css]
extra:
  generator: false
  polyfills: [javascripts/iframe-worker.js, javascripts/search-options.js]

plugins:
  # A word ends at a space, at punctuation or at a hyphen, but an option stays in one piece.
  - search: {separator: '[\s,;()\[\]]+|[.:](?!\w)|(?<!--[\w-]*)\b-\b'}
  - offline

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

nav:
  - Home: index.md
  - Tutorials:
      - tutorial-deep2.md
      - tutorial-ucmayo.md
  - "Guides: polyp detection":
      - counting.md
      - detecting.md
      - record.md
      - evaluation.md
      - true-colon.md
      - masks.md
      - types.md
      - training.md
      - extending.md
      - live.md
      - scaling.md
  - "Guides: your data":
      - datasets.md
      - formats.md
      - video.md
      - review.md
      - labelling.md
  - "Guides: colitis":
      - colitis.md
      - agreement.md
      - trials.md
      - colitis-reference.md
  - "Guides: both tools":
      - privacy.md
      - tables.md
      - config.md
      - python.md
  - Reference:
      - glossary.md
      - metrics.md
      - reference/deep2.md
      - reference/ucmayo.md
      - reference/config.md
      - reference/api.md
      - reference/formats.md
  - Results and background:
      - results.md
      - colitis-results.md
      - speed.md
      - departures.md
      - terms.md
      - architecture.md
      - changelog.md

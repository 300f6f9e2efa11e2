site_name: propriety
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
hooks: [docs/hooks.py]
exclude_docs: hooks.py
markdown_extensions: [tables, toc]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 2
            show_root_heading: true
            show_source: false
            show_bases: false
            merge_init_into_class: true
            group_by_category: false
            show_labels: false
            show_attribute_values: false
            docstring_section_style: list
nav:
  - index.md
  - tutorial.md
  - Judge forecasts: [scoring.md, calibration.md, comparing.md, ranking.md, forecasts.md]
  - Decide: [rules.md, decisions.md, value.md, machine-learning.md]
  - Fit models: [networks.md, alignments.md, lattices.md, counts.md, population.md, own-model.md, inference.md]
  - Design rules: [local-rules.md, checks.md]
  - Recipes:
      - recipes/clinical-model.md
      - recipes/classifier.md
      - recipes/forecast-hub.md
      - recipes/count-forecasts.md
      - recipes/tournament.md
      - recipes/weather-grid.md
  - Run it: [files.md, saving.md, scale.md, performance.md]
  - Methods and simulations:
      - methods/scoring.md
      - methods/calibration.md
      - methods/comparing.md
      - methods/ranking.md
      - methods/forms.md
      - methods/decisions.md
      - methods/machine-learning.md
      - methods/networks.md
      - methods/alignments.md
      - methods/lattices.md
      - methods/counts.md
      - methods/population.md
      - methods/own-model.md
      - methods/inference.md
      - methods/checks.md
      - methods/files.md
      - methods/scale.md
  - Reference: [glossary.md, conventions.md, limits.md, sources.md, api.md, extending.md, architecture.md]

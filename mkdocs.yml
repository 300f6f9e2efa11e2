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
            show_labels: false
            show_attribute_values: false
            docstring_section_style: list
nav:
  - index.md
  - Judge forecasts: [scoring.md, comparing.md, decisions.md, value.md, machine-learning.md]
  - Fit models: [networks.md, alignments.md, lattices.md, counts.md, population.md, own-model.md, inference.md]
  - Design rules: [rules.md, local-rules.md, checks.md]
  - Reference:
      - files.md
      - saving.md
      - scale.md
      - performance.md
      - conventions.md
      - limits.md
      - sources.md
      - architecture.md
      - api.md

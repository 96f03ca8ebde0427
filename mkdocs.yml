site_name: steepest
site_dir: build/site
# Pages then open from the disk too, and search works there.
use_directory_urls: false
strict: true
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
hooks: [scripts/site_pages.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - offline
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            # The estimators' shared parameters are put into their docstrings at import.
            force_inspection: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - index.md
  - tutorial.md
  - Tasks: [functions.md, curves.md, models.md, frames.md, penalties.md, inference.md, networks.md, pictures.md]
  - Options and results: [methods.md, verdicts.md, switching.md]
  - Files and scale: [command-line.md, files.md, large-data.md, devices.md]
  - API: [api.md, reference/functions.md, reference/models.md, reference/networks.md, reference/methods.md, reference/results.md]
  - Project:
      - benchmarks.md
      - architecture.md
      - internals/functions.md
      - internals/curves.md
      - internals/models.md
      - internals/paths.md
      - internals/networks.md
      - contributing.md
      - changelog.md

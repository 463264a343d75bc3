site_name: Inherit-MAS
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - Solve tasks:
      - benchmarks.md
      - own-tasks.md
      - python.md
      - tools.md
      - documents.md
  - Build a team to keep:
      - optimize.md
      - serving.md
  - Run and inspect:
      - models.md
      - running.md
      - viewer.md
      - audit.md
      - store.md
  - Do research:
      - method.md
      - results.md
      - experiments.md
      - extending.md
      - related.md
  - Look something up:
      - reference.md
      - commands.md
      - settings.md
      - sql.md
      - formats.md
      - rules.md
      - changelog.md
      - architecture.md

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
  - How to:
      - own-tasks.md
      - python.md
      - optimize.md
      - cascades.md
      - serving.md
      - documents.md
      - mcp.md
      - models.md
      - running.md
      - viewer.md
      - audit.md
      - store.md
      - experiments.md
      - extending.md
      - testing.md
      - cluster.md
  - Explanation:
      - method.md
      - key.md
      - results.md
      - alternatives.md
      - baselines.md
      - architecture.md
  - Reference:
      - reference.md
      - commands.md
      - settings.md
      - sql.md
      - glossary.md
      - hotpotqa.md
      - workbench.md
      - changelog.md
      - contributing.md
  - Related methods:
      - designer.md
      - procedures.md
      - review.md
      - appbench.md
      - warpp.md

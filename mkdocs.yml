site_name: polyomic
theme: readthedocs
nav:
  - index.md
  - Tutorials: [tutorial.md, app.md, study.md, concepts.md]
  - How-to guides: [recipes.md, coming_from.md, models.md, predict.md, submission.md, explore.md, cells.md, ordinal.md, sampling.md, treatment.md, pathways.md, scaling.md, python.md]
  - Methods: [assays.md, check.md, subjects.md, methods.md, evidence.md, clinic.md, markers.md, integration.md, benchmarks.md, suite.md]
  - Reference: [files.md, containers.md, input.md, report.md, output.md, format.md, reference.md, architecture.md]
exclude_docs: "*.py"
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            extensions: [docs/estimator_fields.py]
            members: false
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false

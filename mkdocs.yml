site_name: gcmpc
strict: true
site_dir: build/manual
theme:
  name: material
  font: false
  features: [navigation.indexes, navigation.sections, content.code.copy]
markdown_extensions: [pymdownx.highlight, pymdownx.superfences, tables, toc]
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            show_root_heading: true
            show_source: false
            # Importing a kernel that was built for another CPU would crash the build.
            allow_inspection: false
            show_signature_annotations: true
            filters: ["!^_"]

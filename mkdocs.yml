site_name: tinydnn
site_description: A small autograd framework with PyTorch's API, for training on CPUs
site_dir: build/site
use_directory_urls: false  # so that the pages can also be read from a folder, though without search
exclude_docs: "*.py*"

nav:
  - Home: index.md
  - Tasks:
      - Installing: install.md
      - Running a PyTorch program: launcher.md
      - Training a model: guide.md
      - Making a loop faster: compile.md
      - Checking gradients: gradcheck.md
      - Training word embeddings: word2vec.md
      - Deploying with ONNX: onnx.md
  - Topics:
      - Saving and loading: checkpoints.md
      - Loading data: data.md
      - Images: vision.md
      - Preparing text: text.md
      - Using word vectors: vectors.md
      - Capturing a step: capture.md
      - Profiling: profiling.md
      - Mixed precision: bf16.md
      - Function transforms: transforms.md
      - Linear algebra: linalg.md
      - Distributions: distributions.md
      - Distributed training: distributed.md
  - Reference:
      - Coming from PyTorch: pytorch.md
      - Numerics and limits: numerics.md
      - Benchmarks: benchmarks.md
      - All names: api.md  # docs/reference.py adds a page for each module after this
  - Internals:
      - Architecture: architecture.md
      - oneDNN: onednn.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # web fonts would be fetched from another host
  features: [content.code.copy, navigation.footer, navigation.prune, navigation.sections, toc.follow]
extra:
  generator: false
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight: {default_lang: python}  # for the docstrings' indented examples
  - pymdownx.superfences
  - toc: {permalink: true}

hooks: [docs/reference.py]

plugins:
  - search: {separator: '[\s\-.,()]+'}  # so that nn.Linear finds Linear
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/reference.py]
            docstring_style: null
            heading_level: 1
            line_length: 10000  # the browser wraps signatures; a formatter would take minutes
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
            group_by_category: false

# conda env create --file envs/environment.yaml, from the top of the checkout.
name: atrophygraph
channels: [conda-forge]
dependencies:
  - python=3.15
  - pip
  - pip:
      - --constraint pins.txt
      - --editable ..

# For --software-deployment-method conda. The workflow sets both variables to its own installation, and pip expands them.
channels: [conda-forge]
dependencies:
  - python=3.15
  - pip
  - pip:
      - --constraint ${ATROPHYGRAPH_PINS}
      - ${ATROPHYGRAPH_REQUIREMENT}

# As analysis.yaml, with the extra t1.
channels: [conda-forge]
dependencies:
  - python=3.15
  - pip
  - pip:
      - --constraint ${ATROPHYGRAPH_PINS}
      - ${ATROPHYGRAPH_T1_REQUIREMENT}

name: streamcov
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.15  # the genetics libraries lag behind new releases
  - pip
  - pip:
      - .[test]

# All that the build and the tests need, for machines without root. See docs/installing.md.
name: muonbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gcc_linux-64=13 # nvcc 12 refuses much newer ones
  - gxx_linux-64=13
  - cmake>=3.25
  - git
  - ninja
  - openblas=*=openmp*
  - libblas=*=*openblas
  - liblapacke
  - benchmark
  - cli11
  - fmt>=9,<11
  - icu
  - libboost-devel
  - libhwloc
  - nlohmann_json
  - nlopt
  - openmpi
  - pugixml
  - tomlplusplus
  # For the tests
  - python
  - jsonschema
  - numpy
  - pip # for CUDA's disassembler
  - pytest

# Save as .github/workflows/gate.yml in the project that has the kernel.
name: kernel gate

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 30
    env:
      KERNEL: kernel.py:newton_schulz
      FLAGS: "" # what the kernel is meant to compute, such as --recipe keller --dtype bf16
      SOURCE: "." # the folder that your package is imported from, such as src
    steps:
      - name: Install the compiler and the libraries
        run: |
          apt-get update
          apt-get install -y --no-install-recommends ca-certificates git g++ cmake ninja-build \
            libopenblas-openmp-dev liblapacke-dev libbenchmark-dev libboost-dev libcli11-dev \
            libfmt-dev libhwloc-dev libicu-dev libnlopt-dev libpugixml-dev \
            nlohmann-json3-dev libtomlplusplus-dev python3-venv

      - uses: actions/checkout@v4
        with:
          path: new
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.MUONBENCH_REPOSITORY }}
          ref: ${{ vars.MUONBENCH_REF }}
          path: muonbench

      - uses: actions/cache@v4
        id: built
        with:
          path: muonbench/build/muonbench
          key: muonbench-debian-12-${{ vars.MUONBENCH_REF }}
      - name: Build muonbench
        if: steps.built.outputs.cache-hit != 'true'
        run: |
          cmake -S muonbench -B muonbench/build -G Ninja
          cmake --build muonbench/build

      # For a shared library, build it here in both checkouts, set KERNEL to its path in them, and
      # leave out --against-path.
      - name: Install what the kernel imports
        run: |
          python3 -m venv venv
          venv/bin/pip install numpy # and torch or jax, if it uses them
          echo "$PWD/venv/bin" >> "$GITHUB_PATH"

      # This finds small bugs that one run in bf16 can hide.
      - name: Check
        run: |
          PYTHONPATH="new/$SOURCE" muonbench/build/muonbench check --device cpu --impl "new/$KERNEL" $FLAGS

      # Both versions are verified, and timed in alternation. A new kernel has nothing to race.
      - name: Gate
        run: |
          against="--against base/$KERNEL --against-path base/$SOURCE --threshold 5%"
          [ -e "base/${KERNEL%%:*}" ] || against=""
          PYTHONPATH="new/$SOURCE" muonbench/build/muonbench run --suite ci --device cpu --threads 1 \
            --impl "new/$KERNEL" $against $FLAGS --json gate.json --markdown gate.md --html gate.html

      - name: Write the summary
        if: ${{ !cancelled() && hashFiles('gate.md') != '' }}
        run: cat gate.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: kernel-gate
          path: |
            gate.json
            gate.html

# Builds the wheel, the command and the jars for each platform, and attaches them to a draft release of the tag.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-22.04, platform: linux-x86_64 }
          - { runner: ubuntu-22.04-arm, platform: linux-aarch64 }
          - { runner: macos-14, platform: macos-aarch64 }
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: "17"
      - run: rustup default 1.95
      - name: Build the wheel
        run: |
          pip install maturin
          maturin build --release --locked --manifest-path python/Cargo.toml --out dist
      - name: Build the command
        run: |
          cargo build --release --locked --package fragmenta-cli
          strip target/release/fragmenta
          tar --create --gzip --file "dist/fragmenta-$PLATFORM.tar.gz" LICENSE --directory target/release fragmenta
      - name: Build the jars
        run: |
          jvm/build
          for jar in jvm/target/*.jar; do cp "$jar" "dist/$(basename "$jar" .jar)-$PLATFORM.jar"; done
      - name: Write with the wheel, and read with the command
        run: |
          pip install dist/*.whl
          python -c 'import fragmenta; fragmenta.connect("smoke").create_table("t", {"n": [1]}).create_index("i", "n")'
          target/release/fragmenta verify smoke
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist

  release:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --generate-notes --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}

# A tag like v1.2.3 publishes a binary. If the variable HANDHELD_IMAGE names a repository of images, it publishes an image too.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  binary:
    runs-on: ubuntu-latest
    # A binary runs with the glibc that it was linked with, or any later one. Debian 11 has 2.31.
    container: rust:1.95-bullseye
    steps:
      - uses: actions/checkout@v7
      - run: integration/release/binary.sh "$GITHUB_REF_NAME" dist
      - uses: actions/upload-artifact@v7
        with: { name: dist, path: dist }

  publish:
    needs: binary
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with: { name: dist, path: dist }
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}

  image:
    needs: binary
    if: vars.HANDHELD_IMAGE != ''
    runs-on: ubuntu-latest
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ vars.HANDHELD_IMAGE }}
      TOKEN: ${{ secrets.IMAGE_TOKEN || github.token }}
    steps:
      - uses: actions/checkout@v7
      - run: |
          tagged=$IMAGE:${GITHUB_REF_NAME#v}
          docker build --file integration/release/Dockerfile --tag "$tagged" .
          docker run --rm --volume "$PWD:/work" --workdir /work "$tagged" handheld build --require-passed
          docker login "${IMAGE%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker push "$tagged"

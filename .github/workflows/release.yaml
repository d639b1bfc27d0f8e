# A tag such as v0.1.0 publishes the image, the chart, the programs and the krew manifest.
# It needs the variables IMAGE and REGISTRY_USER, and the secret REGISTRY_PASSWORD.
name: release
on:
  push:
    tags: [v*]
permissions: {contents: read}

jobs:
  archive:
    strategy:
      matrix:
        # The oldest Ubuntu, since a program needs the C library that it was built with.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-latest]
    runs-on: ${{ matrix.runner }}
    continue-on-error: ${{ matrix.runner == 'macos-latest' }}
    steps:
      - uses: actions/checkout@v5
      - name: The tag is the version
        run: test "$GITHUB_REF_NAME" = "v$(hack/release version)"
      - run: rustup default 1.95 && hack/release archive dist
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.runner }}", path: dist}

  publish:
    needs: archive
    runs-on: ubuntu-24.04
    permissions: {contents: write}
    env:
      IMAGE: ${{ vars.IMAGE }}
    steps:
      - uses: actions/checkout@v5
      - name: Build the image
        run: docker build --tag "$IMAGE:${GITHUB_REF_NAME#v}" .
      - uses: actions/download-artifact@v5
        with: {path: dist, merge-multiple: true}
      - run: hack/release package dist "$IMAGE" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - name: Push the image
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          printenv REGISTRY_PASSWORD | docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin
          docker push "$IMAGE:${GITHUB_REF_NAME#v}"
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/*

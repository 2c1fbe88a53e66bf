ARG GO_IMAGE=docker.io/library/golang:1.26-bookworm
ARG DEBIAN_IMAGE=docker.io/library/debian:bookworm-slim

# Both stages run on the builder's own platform, so another needs no emulation.
FROM --platform=$BUILDPLATFORM $GO_IMAGE AS programs
ARG TARGETARCH
ARG VERSION
ARG GOPROXY
# scripts/image points these two at the host's caches, where the builder can mount them.
ARG GOCACHE=/cache/build
ARG GOMODCACHE=/cache/modules
WORKDIR /src
COPY . .
# Without grpcnotrace, gRPC links html/template, whose use of reflection keeps the linker from dropping any method.
# Kubernetes' libraries are a third of the code, and on no hot path: without inlining they are a megabyte smaller.
RUN --mount=type=cache,target=/cache CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -buildvcs=false -tags grpcnotrace \
    -gcflags=all=-dwarf=false '-gcflags=k8s.io/...=-dwarf=false -l' \
    -ldflags="-s -w -X github.com/podplumb/podplumb/internal/version.stamp=$VERSION" -o /out/ ./cmd/...

FROM --platform=$BUILDPLATFORM $DEBIAN_IMAGE AS iptables
ARG TARGETARCH
COPY deployments/image/collect-iptables /
RUN /collect-iptables /out $TARGETARCH

FROM scratch
ARG VERSION
LABEL org.opencontainers.image.title=podplumb \
      org.opencontainers.image.source=https://github.com/podplumb/podplumb \
      org.opencontainers.image.licenses=Apache-2.0 \
      org.opencontainers.image.version=$VERSION
COPY --from=iptables /out/ /
COPY --from=programs /out/ /usr/local/bin/
COPY LICENSE /usr/share/doc/podplumb/
ENV PATH=/usr/local/bin:/usr/sbin
USER 65532:65532
CMD ["podplumb", "--help"]

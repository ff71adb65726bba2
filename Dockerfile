FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH TARGETVARIANT
ARG VERSION=dev
# --build-arg TAGS=slim gives the slim build.
ARG TAGS=
RUN GOARM=$(echo "$TARGETVARIANT" | tr -cd 5-7) GOARCH=$TARGETARCH CGO_ENABLED=0 \
    go build -trimpath -tags "$TAGS" -ldflags "-s -w -X main.version=$VERSION" -o /edgespool ./cmd/edgespool
RUN mkdir -p /state/edgespool && chmod 700 /state/edgespool

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /state/ /var/lib/
COPY --from=build /edgespool /usr/bin/edgespool
USER 65532:65532
WORKDIR /var/lib/edgespool
ENV EDGESPOOL_SPOOL_DIR=/var/lib/edgespool
VOLUME /var/lib/edgespool
HEALTHCHECK --interval=30s --timeout=15s --start-period=2m CMD ["/usr/bin/edgespool", "health"]
ENTRYPOINT ["/usr/bin/edgespool"]
CMD ["run"]

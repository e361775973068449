# From the root of a clone:
#   docker build -f examples/deploy/Dockerfile -t penstock .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
      go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/penstock ./cmd/penstock \
    && mkdir /out/data /out/tmp

# The program carries its own time zones, and needs only the authorities for TLS.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/penstock /usr/local/bin/penstock
COPY --from=build --chown=65532:65532 /out/data /data
COPY --from=build --chown=65532:65532 /out/tmp /tmp
USER 65532:65532
WORKDIR /data
VOLUME /data
# Beyond loopback, the server starts only with access keys or --insecure.
ENV PATH=/usr/local/bin PENSTOCK_RESP=:6379 PENSTOCK_HTTP=:8379 PENSTOCK_LOG_FORMAT=json
EXPOSE 6379 8379
ENTRYPOINT ["penstock"]
CMD ["serve"]

FROM --platform=$BUILDPLATFORM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
# What `caddy postern version` prints.
ARG VERSION=v0.0.0
RUN --mount=type=cache,target=/root/.cache/go-build \
    cmd/release-module.sh "$VERSION" build \
    && CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -C build -trimpath -tags nobadger,nomysql,nopgx -ldflags "-s -w" -o /out/caddy \
    && mkdir -p /out/state/data /out/state/config

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/caddy /usr/bin/caddy
# A new volume takes its owner from the image's directory.
COPY --from=build --chown=65532:65532 /out/state/data /data
COPY --from=build --chown=65532:65532 /out/state/config /config
ENV XDG_DATA_HOME=/data XDG_CONFIG_HOME=/config
# The store is /data/postern, beside Caddy's certificates.
VOLUME /data
USER 65532:65532
EXPOSE 80 443 443/udp
ENTRYPOINT ["caddy"]
CMD ["run", "--config", "/etc/caddy/Caddyfile"]

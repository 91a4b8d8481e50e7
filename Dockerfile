FROM golang:1.26 AS build
WORKDIR /src
# .git comes too, so that loadtest version names the commit.
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -buildvcs=true -ldflags="-s -w" -o /out/ ./cmd/loadtest && release/prepare && mkdir /data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/loadtest /src/LICENSE /src/release/out/THIRD-PARTY-LICENSES /
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532
WORKDIR /data
ENTRYPOINT ["/loadtest"]

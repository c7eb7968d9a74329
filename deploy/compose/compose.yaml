name: weir

services:
  weir:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    image: weir
    environment:
      WEIR_TOKEN: ${WEIR_TOKEN:?set it to a secret, such as the output of openssl rand -hex 32}
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - ./weir.yaml:/etc/weir/weir.yaml:ro
      - data:/var/lib/weir
    tmpfs: [/tmp]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # weir commits and stops within 10 s of SIGTERM.
    stop_grace_period: 30s
    healthcheck:
      # The image has no HTTP client.
      test:
        - CMD
        - bash
        - -c
        - exec 3<>/dev/tcp/127.0.0.1/8080 && printf 'GET /readyz HTTP/1.0\r\nHost:localhost\r\n\r\n' >&3 && head -n 1 <&3 | grep -q ' 200 '
      interval: 10s
      timeout: 5s
      start_period: 1m

volumes:
  data:

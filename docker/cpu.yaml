# For a machine with no GPU: one run at a time on each core.
services:
  worker:
    deploy: !reset
  server:
    command: kit serve --host 0.0.0.0 --ray ray://head:10001 --device cpu ${KIT_SERVE_OPTIONS:-}

# A whole contest on one machine with NVIDIA GPUs. See docs/deploy.md.
name: kit

x-confined: &confined
  user: "10001:10001"
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  read_only: true
  tmpfs: ["/tmp:size=2g"] # Ray's sockets, logs and spilled objects never reach a disk
  cpu_shares: 128 # against the worker's 4096: a timed run comes first
  ulimits: { core: 0 } # a core dump could hold Hard's key
  init: true
  restart: unless-stopped
  logging: { driver: local } # which rotates

x-server-image: &server-image
  build: { context: .., dockerfile: docker/Dockerfile, target: server }

x-ray-token: &ray-token
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN_PATH: /secrets/ray/token

x-health: &health
  interval: 1m
  start_period: 2m
  start_interval: 3s

# On the host, so that `down -v` leaves it.
x-backups: &backups "${KIT_BACKUPS:-./contest-backups}:/data/server/backups"

services:
  secrets:
    <<: [*confined, *server-image]
    command: make-secrets
    restart: "no"
    network_mode: none
    volumes:
      - database-password:/secrets/database
      - ray-token:/secrets/ray

  # Docker makes a missing folder as root. This gives it, and the backups in it, to the server.
  backups:
    <<: [*confined, *server-image]
    user: "0:0"
    cap_add: [CHOWN, DAC_READ_SEARCH]
    command:
      - sh
      - -c
      - cd /data/server/backups && chown 10001:10001 . && find . -maxdepth 1 -name 'contest-*.sqlite' -exec chown -h 10001:10001 {} +
    restart: "no"
    network_mode: none
    volumes: [*backups]

  postgres:
    <<: *confined
    image: postgres:17-trixie
    user: "999:999" # the image's own
    group_add: ["10001"] # to read the password
    environment:
      POSTGRES_USER: kit
      POSTGRES_PASSWORD_FILE: /secrets/database/password
    tmpfs: [/tmp, "/var/run/postgresql:uid=999"]
    shm_size: 256m
    networks: [database]
    volumes:
      - database:/var/lib/postgresql/data
      - database-password:/secrets/database:ro
    depends_on:
      secrets: { condition: service_completed_successfully }
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host=127.0.0.1, --username=kit]

  head:
    <<: [*confined, *server-image]
    command: >-
      ray start --block --head --num-cpus=0 --num-gpus=0 --include-dashboard=false
      --object-store-memory=200000000
    environment:
      <<: *ray-token
      GRPC_ENABLE_FORK_SUPPORT: "0" # or a connection to ray:// now and then fails
    cpu_shares: 1024 # visitors give it no work, and its nodes are lost if it falls behind
    shm_size: 256m # Ray's object store
    networks: [cluster]
    volumes:
      - ray-token:/secrets/ray:ro
    depends_on:
      secrets: { condition: service_completed_successfully }
    healthcheck:
      <<: *health
      test: [CMD, ray, health-check, --address=head:6379, --component=ray_client_server]

  worker:
    <<: *confined
    build: { context: .., dockerfile: docker/Dockerfile, target: worker }
    command: ray start --block --address=head:6379 --object-store-memory=200000000
    environment: *ray-token
    cpu_shares: 4096
    shm_size: 256m # Ray's object store
    security_opt:
      - no-new-privileges:true
      # Docker's own filter refuses new namespaces, mount and pivot_root. This one allows them.
      - seccomp=seccomp.json
      # Docker's own AppArmor profile refuses every mount.
      - apparmor=unconfined
      # bubblewrap writes to /proc/sys, which Docker makes read-only, to forbid more namespaces.
      - systempaths=unconfined
    networks: [cluster]
    volumes:
      - datasets:/data
      - ray-token:/secrets/ray:ro
      # The kernel lets a sandbox mount its own /proc only if a whole one is mounted already, and
      # NVIDIA's runtime covers parts of the container's. The worker's user cannot enter /root.
      - whole-proc:/root/proc:nocopy
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]
    depends_on:
      head: { condition: service_healthy }
    healthcheck: # that the sandbox starts; if Ray fails, the container ends
      <<: *health
      test: [CMD, python, -c, "from kit.sandbox.selftest import choose; choose()"]

  server:
    <<: [*confined, *server-image]
    command: kit serve --host 0.0.0.0 --ray ray://head:10001 ${KIT_SERVE_OPTIONS:-}
    environment:
      <<: *ray-token
      KIT_DATABASE_URL: postgresql://kit@postgres/kit
      PGPASSFILE: /secrets/database/pgpass
      KIT_GITHUB_CLIENT_SECRET: # passed on, if it is set
    ports: ["${KIT_LISTEN:-127.0.0.1:8000}:8000"]
    networks: [cluster, database, web]
    volumes:
      - server:/data
      - *backups
      - database-password:/secrets/database:ro
      - ray-token:/secrets/ray:ro
    depends_on:
      head: { condition: service_healthy }
      postgres: { condition: service_healthy }
      backups: { condition: service_completed_successfully }
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]

networks:
  cluster: { internal: true }
  database: { internal: true }
  web:

volumes:
  database:
  database-password:
  datasets:
  ray-token:
  server:
  whole-proc:
    driver_opts: { type: proc, device: proc, o: hidepid=2 }

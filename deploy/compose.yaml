# A coordinator and five nodes, each of which sees 20 pixels of 1,797 handwritten digits. In this folder:
#
#   docker compose up -d
#   docker compose exec coordinator treevote run --wait-for 5 --k 10 --truth /usr/share/treevote/truth.csv
#   docker compose exec coordinator treevote page
#
# docs/deploy.md has the rest.

x-daemon: &daemon
  # The coordinator's service builds it once for all.
  image: ${COMPOSE_PROJECT_NAME:-treevote}-daemon
  pull_policy: never
  restart: unless-stopped
  read_only: true
  tmpfs:
    - /tmp
  cap_drop:
    - ALL
  security_opt:
    - no-new-privileges:true
  logging:
    driver: local

x-node: &node
  <<: *daemon
  depends_on: [coordinator]
  environment:
    TREEVOTE_JOIN_FILE: /run/treevote/join.token
    # The nodes share one machine's cores.
    OMP_NUM_THREADS: "1"

services:
  coordinator:
    <<: *daemon
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        - BASE_IMAGE
    command: coordinator
    environment:
      # By name, since a container may come back at another address.
      TREEVOTE_ADVERTISE: coordinator
      TREEVOTE_TOKEN_COPY: /run/treevote/join.token
      TREEVOTE_HTTP: 0.0.0.0:7480
      TREEVOTE_HTTP_URL: http://127.0.0.1:${PAGE_PORT:-7480}
    ports:
      # With PAGE_PORT set but empty, Docker chooses the port.
      - "127.0.0.1:${PAGE_PORT-7480}:7480"
    networks: [default, page]
    volumes:
      - coordinator:/var/lib/treevote
      - token:/run/treevote

  # Replicas of one service would share its volumes, and so their keys. Each node is a service with its own.
  node-1:
    <<: *node
    command: node --name node-1 --features /usr/share/treevote/node-1.csv
    volumes: ["node-1:/var/lib/treevote", "token:/run/treevote:ro"]
  node-2:
    <<: *node
    command: node --name node-2 --features /usr/share/treevote/node-2.csv
    volumes: ["node-2:/var/lib/treevote", "token:/run/treevote:ro"]
  node-3:
    <<: *node
    command: node --name node-3 --features /usr/share/treevote/node-3.csv
    volumes: ["node-3:/var/lib/treevote", "token:/run/treevote:ro"]
  node-4:
    <<: *node
    command: node --name node-4 --features /usr/share/treevote/node-4.csv
    volumes: ["node-4:/var/lib/treevote", "token:/run/treevote:ro"]
  node-5:
    <<: *node
    command: node --name node-5 --features /usr/share/treevote/node-5.csv
    volumes: ["node-5:/var/lib/treevote", "token:/run/treevote:ro"]
  node-6:
    <<: *node
    profiles: [more]
    command: node --name node-6 --features /usr/share/treevote/node-6.csv
    volumes: ["node-6:/var/lib/treevote", "token:/run/treevote:ro"]
  node-7:
    <<: *node
    profiles: [more]
    command: node --name node-7 --features /usr/share/treevote/node-7.csv
    volumes: ["node-7:/var/lib/treevote", "token:/run/treevote:ro"]
  node-8:
    <<: *node
    profiles: [more]
    command: node --name node-8 --features /usr/share/treevote/node-8.csv
    volumes: ["node-8:/var/lib/treevote", "token:/run/treevote:ro"]

networks:
  default:
    internal: true
  # Docker publishes no port from an internal network.
  page:

volumes:
  coordinator:
  token:
  node-1:
  node-2:
  node-3:
  node-4:
  node-5:
  node-6:
  node-7:
  node-8:

# Paper 2's four-PC experiment: three sites and a third party, on Mosquitto with TLS and logins.
# `docker compose up` leaves each role's files in results/ROLE/. It needs Compose 2.30 or later.
name: ppdm-net

x-confined: &confined
  user: "65534:65534"
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  tmpfs: [/tmp]

x-role: &role
  <<: *confined
  build: .
  depends_on: [broker]

services:
  setup:  # stands in for the sites' operators: deals out the sample data, keys and passwords
    <<: *confined
    build: .
    entrypoint: [sh, /source/compose-setup.sh]
    network_mode: none
    cap_add: [FOWNER]
    post_start:  # Docker makes results/ for root alone; this one command opens it to the containers' user
      - { command: [chmod, "1777", /results], user: root }
    healthcheck: { test: [CMD, test, -e, /tmp/ready], interval: 1s, retries: 120 }
    volumes:
      - ./results:/results
      - broker:/roles/broker
      - server:/roles/server
      - party-1:/roles/party-1
      - party-2:/roles/party-2
      - party-3:/roles/party-3

  broker:
    <<: *confined
    image: eclipse-mosquitto:2
    entrypoint: [sh, -c, "/broker/start.sh & until [ -e /broker/finished ]; do sleep 1; done"]
    init: true
    depends_on: { setup: { condition: service_healthy } }
    volumes: [broker:/broker]

  server:
    <<: *role
    command: server /site/session.toml
    volumes: [server:/site:ro, ./results/server:/home/ppdm/runs]

  party-1:
    <<: *role
    command: party /site/session.toml --name party-1
    volumes: [party-1:/site:ro, ./results/party-1:/home/ppdm/runs]

  party-2:
    <<: *role
    command: party /site/session.toml --name party-2
    volumes: [party-2:/site:ro, ./results/party-2:/home/ppdm/runs]

  party-3:
    <<: *role
    command: party /site/session.toml --name party-3
    volumes: [party-3:/site:ro, ./results/party-3:/home/ppdm/runs]

networks:
  default:
    internal: true

volumes: { broker: {}, server: {}, party-1: {}, party-2: {}, party-3: {} }

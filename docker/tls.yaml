# HTTPS for KIT_DOMAIN, whose ports 80 and 443 must lead to this machine.
services:
  proxy:
    image: caddy:2.11
    user: "10002:10002"
    cap_drop: [ALL]
    cap_add: [NET_BIND_SERVICE] # the image's caddy is marked with it, and will not start without
    security_opt: ["no-new-privileges:true"]
    read_only: true
    cpu_shares: 128
    restart: unless-stopped
    logging: { driver: local }
    environment:
      KIT_DOMAIN: ${KIT_DOMAIN:?set it in docker/.env}
    ports: ["80:80", "443:443"]
    networks: [web]
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data

volumes:
  certificates:

# One broker and one database, with no configuration file. Put the token in ./influx_token, readable by user 65532.
name: edgespool
services:
  edgespool:
    build: ..
    restart: unless-stopped
    environment:
      EDGESPOOL_INPUT_URL: tcp://broker.example:1883
      EDGESPOOL_ROUTES: tele/#=tasmota, sensors/{device}=json
      EDGESPOOL_SINK_TYPE: influxdb
      EDGESPOOL_SINK_VERSION: "3"
      EDGESPOOL_SINK_URL: http://db.example:8181
      EDGESPOOL_SINK_DATABASE: site
      EDGESPOOL_SINK_TOKEN_FILE: /run/secrets/influx_token
    secrets: [influx_token]
    volumes:
      # The backlog. `docker compose down --volumes` deletes it.
      - spool:/var/lib/edgespool
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging:
      driver: local
secrets:
  influx_token:
    file: ./influx_token
volumes:
  spool:

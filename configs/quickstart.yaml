# A first run that needs no other software: devices publish to the agent's own broker, and the
# records land in files. `edgespool simulate` supplies the devices.
spool:
  dir: ../data/spool
inputs:
  local:
    type: broker
    listen: 127.0.0.1:1883
routes:
  - {topic: "tele/#", format: tasmota}
  - {topic: "edgeData/+", format: edgebox}
  - {topic: "sensors/{device}", format: json, measurement: sensors}
sinks:
  out:
    type: file
    dir: ../data/out

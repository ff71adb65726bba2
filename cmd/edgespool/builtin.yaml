# What `edgespool run` uses when there is no configuration file. Paths start at the working folder.
inputs:
  local: {type: broker, listen: "127.0.0.1:1883"}
routes:
  - {topic: "tele/#", format: tasmota}
  - {topic: "edgeData/+", format: edgebox}
  - {topic: "#", format: json}
sinks:
  out: {type: file, dir: data/out}
